"""A plot as plain SVG, for paper, for a reader with no scripts, and until Plotly has loaded.

It draws as much of Plotly's JSON as the plots here use. Lines stretch with the page and text does
not, so places are shares of the plotting area.
"""

import html
from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup

from gearwatch.pages.plot import GRID, INK, MUTED, Json, Plot, unpacked
from gearwatch.pages.still_axes import Axis

_SIDE = 1000
_DASHES = {"dot": "2 3", "dash": "6 4"}
_LEFT_PX, _PX_A_LETTER, _WIDEST_LEFT_PX = 56, 7, 160


def still(plot: Plot) -> Markup:
    layout = plot.figure["layout"]
    traces = [_with_x(t) for t in plot.figure["data"] if t.get("visible", True) is True]
    own = [trace for trace in traces if "yaxis" not in trace]
    x = Axis(layout["xaxis"], [trace["x"] for trace in own])
    y = Axis(layout["yaxis"], [trace["y"] for trace in own], upwards=True)
    overlay = Axis({"range": [0, 1]}, [], upwards=True)
    shapes = [_shading(shape, x, y) for shape in layout.get("shapes", ())]
    texts: list[Markup] = []
    for trace in traces:
        draw = {"heatmap": _cells, "bar": _bars}.get(trace["type"], _scatter)
        for element in draw(trace, x, overlay if "yaxis" in trace else y):
            (texts if element.startswith("<text") else shapes).append(element)
    stretched = _tag("svg", *shapes, viewBox=f"0 0 {_SIDE} {_SIDE}", preserveAspectRatio="none")
    longest = max((len(label) for _, label in y.ticks), default=0)
    left_px = min(_WIDEST_LEFT_PX, max(_LEFT_PX, 26 + _PX_A_LETTER * longest))
    picture = _tag("svg", *_frame(x, y, left_px), stretched, *texts)
    keys = _legend([*traces, *layout.get("shapes", ())]) if layout["showlegend"] else ()
    style = f"padding-left:{left_px}px"
    return _tag("div", _tag("div", picture), _tag("p", *keys), class_="still", style=style)


def _tag(name: str, *children: object, **attributes: object) -> Markup:
    """Children that are not markup, and all attributes, are escaped."""
    pairs = Markup().join(
        Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value)
        for key, value in attributes.items()
        if value is not None
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, Markup().join(map(_piece, children)))


def _piece(child: object) -> str:
    return child if isinstance(child, Markup) else html.unescape(str(child))


def _text(words: object, x: float, y: float, anchor: str = "middle", **more: object) -> Markup:
    return _tag("text", words, x=f"{x:.2%}", y=f"{y:.2%}", text_anchor=anchor, **more)


def _frame(x: Axis, y: Axis, left_px: int) -> Iterator[Markup]:
    for share, label in x.ticks:
        at = f"{share:.2%}"
        yield _tag("line", x1=at, x2=at, y1=0, y2="100%", stroke=GRID)
        yield _text(label, share, 1, dy=15)
    for share, label in y.ticks:
        at = f"{share:.2%}"
        yield _tag("line", y1=at, y2=at, x1=0, x2="100%", stroke=GRID)
        yield _text(label, 0, share, "end", dx=-5, dy=4)
    yield _tag("rect", width="100%", height="100%", fill="none", stroke=MUTED, stroke_width=0.5)
    yield _text(x.title, 0.5, 1, dy=32)
    turned = _text(y.title, 0, 0, transform=f"translate({12 - left_px}) rotate(-90)")
    yield _tag("svg", turned, y="50%", overflow="visible")


def _with_x(trace: Json) -> Json:
    if "dx" not in trace:
        return trace
    y = unpacked(trace["y"])
    return trace | {"x": trace["x0"] + trace["dx"] * np.arange(len(y)), "y": y}


def _colour(trace: Json) -> Any:
    own = trace.get("line", {}).get("width") and trace["line"]["color"]
    return own or trace.get("fillcolor") or trace.get("marker", {}).get("color", INK)


def _scatter(trace: Json, x: Axis, y: Axis) -> Iterator[Markup]:
    xs, ys, style = x.shares(trace["x"]), y.shares(trace["y"]), trace.get("line", {})
    for label, at_x, at_y in zip(trace.get("text", ()), xs, ys, strict=False):
        if label and 0 <= at_x <= 1:
            yield _text(label, at_x, at_y, "start", dy=4)
    if "dx" in trace:
        xs, ys = _thinned(xs, ys)
    known = np.isfinite(xs + ys)
    begins = ~np.r_[False, known[:-1]]
    points = np.clip(_SIDE * np.c_[xs, ys][known], -1e5, 1e5).round(1).tolist()
    if "lines" in trace["mode"]:
        steps = zip(np.where(begins[known], "M", "L").tolist(), points, strict=True)
        yield _tag(
            "path",
            class_="trace",
            d="".join(f"{verb}{a:g} {b:g}" for verb, (a, b) in steps),
            fill=trace.get("fillcolor", "none"),
            stroke=style["color"],
            stroke_width=style["width"],
            stroke_dasharray=_DASHES.get(style["dash"]),
        )
    if "markers" in trace["mode"]:
        marker = trace["marker"]
        yield _tag(
            "path",
            class_="trace",
            d="".join(f"M{a:g} {b:g}h.01" for a, b in points),
            stroke=_colour(trace),
            stroke_width=marker["size"],
            stroke_linecap="round",
            opacity=0.25 if "open" in marker.get("symbol", "") else None,
        )


def _thinned(xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's extremes, which look the same as all of its points."""
    inside = (xs >= 0) & (xs <= 1)
    xs, ys = xs[inside], ys[inside]
    if len(xs) <= 2 * _SIDE:
        return xs, ys
    starts = np.linspace(0, len(xs), _SIDE, endpoint=False).astype(int)
    extremes = np.c_[np.fmin.reduceat(ys, starts), np.fmax.reduceat(ys, starts)]
    return xs[starts].repeat(2), extremes.ravel()


def _box(xs: Any, ys: Any, fill: str, opacity: float | None = None) -> Markup:
    (left, right), (top, bottom) = (sorted(round(_SIDE * v, 1) for v in own) for own in (xs, ys))
    size = {"width": f"{right - left:g}", "height": f"{bottom - top:g}"}
    return _tag("rect", x=left, y=top, fill=fill, opacity=opacity, **size)


def _shading(shape: Json, x: Axis, y: Axis) -> Markup:
    ys = (0, 1) if shape.get("yref") == "paper" else y.shares([shape["y0"], shape["y1"]])
    return _box(x.shares([shape["x0"], shape["x1"]]), ys, shape["fillcolor"], shape.get("opacity"))


def _cells(trace: Json, x: Axis, y: Axis) -> Iterator[Markup]:
    half_x, half_y = 0.48 / len(trace["x"]), 0.48 / len(trace["y"])
    for at_y, shares, labels in zip(y.shares(trace["y"]), trace["z"], trace["text"], strict=True):
        for at_x, share, label in zip(x.shares(trace["x"]), shares, labels, strict=True):
            yield _box(
                (at_x - half_x, at_x + half_x), (at_y - half_y, at_y + half_y), INK, share / 2
            )
            yield _text(label, at_x, at_y, dy=4)


def _bars(trace: Json, x: Axis, y: Axis) -> Iterator[Markup]:
    half = 0.4 / len(trace["y"])
    for end, at, label in zip(
        x.shares(trace["x"]), y.shares(trace["y"]), trace["text"], strict=True
    ):
        yield _box((0, end), (at - half, at + half), INK, 0.4)
        yield _text(label, 0, at, "start", dx=6, dy=4)


def _legend(items: list[Json]) -> Iterator[Markup]:
    for item in items:
        if item.get("name") and item.get("showlegend", True):
            dash = {"dot": "dotted", "dash": "dashed"}.get(
                item.get("line", {}).get("dash"), "solid"
            )
            key = _tag("i", style=f"border-top:3px {dash} {_colour(item)}")
            yield _tag("span", key, item["name"])
