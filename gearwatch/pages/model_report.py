"""The page of `train` and of `evaluate`."""

from pathlib import Path

from agent.models.model import Model
from gearwatch.pages.model_plots import model_plots
from gearwatch.pages.rendering import write_report
from trainer.scores import Predictions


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
