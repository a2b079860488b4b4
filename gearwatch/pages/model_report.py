"""The page of `train` and of `evaluate`: how a model does on labelled windows."""

from pathlib import Path

import numpy as np
from sklearn.manifold import TSNE

from agent.models.model import Model
from firmware_bridge.samples import Floats
from gearwatch.pages.plot import (
    INK,
    MUTED,
    PALETTE,
    SYMBOLS,
    Json,
    Plot,
    as_text,
    line,
    new_plot,
    titled,
)
from gearwatch.pages.rendering import write_report
from trainer.scores import Confusion, Predictions

_CONFIDENCE_BINS = 10
_MOST_MAPPED = 1500


def write_model_report(
    path: Path, title: str, model: Model, predictions: Predictions | None, sharing: list[str]
) -> None:
    """`sharing` says, in sentences, what the scored windows share with training."""
    write_report(
        path,
        "model",
        title=title,
        model=model,
        confusion=predictions and predictions.confusion,
        plots=model_plots(predictions) if predictions else [],
        sharing=sharing,
    )


def model_plots(predictions: Predictions) -> list[Plot]:
    confusion = predictions.confusion
    note = "Windows that the model finds alike lie together. Those that it gets wrong are ringed."
    wrong = np.array(predictions.truth) != np.array(predictions.said)
    return [
        _confusion(confusion),
        _recall(confusion),
        _calibration(np.array(predictions.confidence), ~wrong),
        *embedding_map(predictions.embeddings, predictions.truth, note, ringed=wrong),
    ]


def _classes_axis(**settings: object) -> Json:
    return {"type": "category", "showgrid": False, "dtick": 1, "fixedrange": True, **settings}


def _confusion(confusion: Confusion) -> Plot:
    rows, columns = confusion.true_labels, confusion.all_labels
    counts = np.array([[confusion.counts[true, said] for said in columns] for true in rows])
    trace = {
        "type": "heatmap",
        "x": list(map(as_text, columns)),
        "y": list(map(as_text, rows)),
        "z": (counts / counts.sum(axis=1, keepdims=True)).round(3).tolist(),
        "text": np.where(counts, counts.astype(str), "").tolist(),
        "texttemplate": "%{text}",
        "hovertemplate": "%{y} read as %{x}: %{z:.1%}<extra></extra>",
        "colorscale": [[0, "#f6f8fa"], [1, INK]],
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    x, y = _classes_axis(**titled("read as")), _classes_axis(autorange="reversed")
    note = "Windows of each true class, by the class that they were read as."
    return new_plot("Confusion", [trace], x, y, note, height=180 + 26 * len(rows))


def _recall(confusion: Confusion) -> Plot:
    labels = confusion.true_labels
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": [100 * confusion.recall(label) for label in labels],
        "y": list(map(as_text, labels)),
        "text": [f"{100 * confusion.recall(c):.1f} %, F1 {confusion.f1(c):.2f}" for c in labels],
        "marker": {"color": INK},
        "hoverinfo": "skip",
    }
    x, y = titled("%", range=[0, 100]), _classes_axis(autorange="reversed", ticksuffix=" ")
    note = "The share of each class's windows that were read as it."
    return new_plot("Recall", [trace], x, y, note, height=180 + 26 * len(labels))


def _calibration(confidence: np.ndarray, right: np.ndarray) -> Plot:
    bins = np.minimum((confidence * _CONFIDENCE_BINS).astype(int), _CONFIDENCE_BINS - 1)
    members = [bins == number for number in np.unique(bins)]
    stated, found = (
        np.array([values[own].mean() for own in members]) for values in (confidence, right)
    )
    counts = np.array([own.sum() for own in members])
    error = float(np.abs(stated - found) @ counts / counts.sum())
    points = line(
        x=(100 * stated).tolist(),
        y=(100 * found).tolist(),
        mode="lines+markers+text",
        text=counts.tolist(),
        textposition="top left",
        marker={"size": 8},
    )
    ideal = line(MUTED, 1, "dash", x=[0, 100], y=[0, 100], hoverinfo="skip")
    note = f"Confidence is {100 * error:.1f} points off on average. Numbers count the windows."
    x, y = titled("confidence, %", range=[0, 104]), titled("right, %", range=[-4, 110])
    return new_plot("Calibration", [ideal, points], x, y, note, height=420)


def embedding_map(
    embeddings: Floats, names: list[str], note: str, ringed: np.ndarray | None = None
) -> list[Plot]:
    """Map an even sample of the windows. There is no plot if they are too few, or all alike."""
    shown = np.arange(0, len(names), 1 + len(names) // _MOST_MAPPED)
    if len(shown) < 4 or not np.ptp(embeddings[shown], axis=0).any():
        return []
    mapper = TSNE(perplexity=min(30, len(shown) // 3), init="random", random_state=0)
    points, labels = (
        mapper.fit_transform(embeddings[shown]).astype(float).round(2),
        np.array(names)[shown],
    )

    def dots(chosen: np.ndarray, name: str, **marker: object) -> Json:
        x, y = points[chosen].T.tolist()
        return {
            "type": "scatter",
            "mode": "markers",
            "x": x,
            "y": y,
            "name": as_text(name),
            "hoverinfo": "name",
            "hoverlabel": {"namelength": -1},
            "marker": marker,
        }

    # Clusters are named by numbers, and 10 must follow 9.
    ordered = sorted(set(labels.tolist()), key=lambda name: (len(name) * name.isdigit(), name))
    traces = [
        dots(
            labels == name,
            name,
            color=PALETTE[n % len(PALETTE)],
            symbol=SYMBOLS[n % len(SYMBOLS)],
            size=7,
            opacity=0.8,
        )
        for n, name in enumerate(ordered)
    ]
    if ringed is not None and ringed[shown].any():
        traces.append(dots(ringed[shown], "wrong", color="#000", symbol="circle-open", size=14))
    hidden = {"visible": False}
    return [
        new_plot(
            "Embedding map",
            traces,
            hidden,
            hidden,
            note,
            height=420,
            showlegend=True,
            margin={"l": 8, "r": 8, "t": 8, "b": 8},
        )
    ]
