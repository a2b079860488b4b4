"""A plot as Plotly's JSON, in the house style. Lines differ in dash or symbol as well as colour."""

import base64
import html
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Json = dict[str, Any]

INK, ALARM, WARNING, MUTED, GRID = "#1f5fa8", "#b3261e", "#9a6700", "#59636e", "#e4e8ec"
BAND = "rgba(31, 95, 168, 0.15)"
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9", "#333333")
SYMBOLS = (
    "circle",
    "square",
    "diamond",
    "triangle-up",
    "cross",
    "triangle-down",
    "star",
    "pentagon",
)


@dataclass(frozen=True)
class Plot:
    title: str
    note: str
    figure: Json


def new_plot(
    title: str, traces: list[Json], x: Json, y: Json, note: str = "", **layout: Any
) -> Plot:
    axis = {"gridcolor": GRID, "linecolor": MUTED, "zeroline": False, "automargin": True}
    style = {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1f2328"},
        "height": 260,
        "margin": {"l": 56, "r": 12, "t": 26, "b": 40},
        "showlegend": False,
        # The toolbar has the top margin, so the legend goes below.
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
        "xaxis": axis | x,
        "yaxis": axis | y,
        "uirevision": "kept",  # a zoom outlasts new data
    }
    return Plot(title, note, {"data": traces, "layout": style | layout})


def titled(text: str, **settings: Any) -> Json:
    return {"title": {"text": text, "standoff": 6}, **settings}


def line(colour: str = INK, width: float = 1.5, dash: str = "solid", **trace: Any) -> Json:
    style = {"color": colour, "width": width, "dash": dash}
    return {"type": "scatter", "mode": "lines", "line": style, "name": "", **trace}


def shading(colour: str, **shape: Any) -> Json:
    return {"type": "rect", "fillcolor": colour, "line": {"width": 0}, "layer": "below", **shape}


def packed(values: ArrayLike) -> Json:
    """Encode an array in Plotly's binary form, which takes a third of the room of its digits."""
    largest = np.finfo(np.float32).max
    content = np.clip(values, -largest, largest).astype("<f4").tobytes()
    return {"dtype": "f4", "bdata": base64.b64encode(content).decode()}


def unpacked(values: Json | list[Any]) -> np.ndarray:
    """None becomes NaN."""
    if isinstance(values, dict):
        return np.frombuffer(base64.b64decode(values["bdata"]), "<f4").astype(float)
    return np.array(values, float)


def as_text(name: str) -> str:
    """Plotly reads tags, links among them, in every label."""
    return html.escape(name, quote=False)
