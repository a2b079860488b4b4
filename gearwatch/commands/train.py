"""`gearwatch train`."""

import argparse
from pathlib import Path

from agent.models.card import ModelCard
from firmware_bridge.settings import load_settings, parse_settings
from gearwatch.options import add_report_option, add_seed, add_table, given, require_writable
from gearwatch.terminal import console, new_table, percent, plain
from trainer.settings import TrainingSettings

_SPLITS = {
    "group": "Held out by group, sharing the machine but no part with training",
    "time": "Held out by time, sharing recording and part but no sample with training",
    "none": "Too little data to hold any out, so default thresholds apply",
}
_SCORED_STUDENT = (
    "The scores are the student's alone, before it was trained again on all data. Its confidence "
    "was calibrated on these recordings, so check that with gearwatch evaluate on others."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_table(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="M.gwm")
    parser.add_argument(
        "--teacher", metavar="NAME", help="committee (default), attention, bilstm, manifold or auto"
    )
    add_seed(parser)
    parser.add_argument("--config", type=Path, metavar="TRAIN.yaml", help="overrides the defaults")
    add_report_option(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = _settings(arguments)
    require_writable(arguments.output, not_over=arguments.table)
    from export.bundle_writer import write_bundle
    from trainer.loop import joined
    from trainer.site.pipeline import train

    with joined() as writes:
        trained = train(arguments.table, arguments.output.stem, settings)
    if not writes:
        return
    model = write_bundle(arguments.output, trained.bundle)
    _print_report(model.card)
    size_kb = len(trained.bundle) / 1000
    console().print(f"\nWrote {arguments.output} ({size_kb:.0f} kB), model {model.id}")
    if arguments.report:
        from gearwatch.pages.model_report import write_model_report

        title = f"{model.card.name}, trained on {arguments.table.name}"
        sharing = _sharing(model.card) + ([_SCORED_STUDENT] if trained.held_out else [])
        write_model_report(arguments.report, title, model, trained.held_out, sharing)


def _settings(arguments: argparse.Namespace) -> TrainingSettings:
    path = arguments.config
    values = (load_settings(TrainingSettings, path) if path else TrainingSettings()).model_dump()
    values["teacher"] |= given(name=arguments.teacher)
    return parse_settings(TrainingSettings, values | given(seed=arguments.seed), "options")


def _sharing(card: ModelCard) -> list[str]:
    split = card.scores["split"]
    return [
        f"{meaning}: {', '.join(labels)}"
        for method, meaning in _SPLITS.items()
        if (labels := sorted(label for label, used in split.items() if used == method))
    ]


def _print_report(card: ModelCard) -> None:
    output, scores = console(), card.scores
    for sentence in _sharing(card):
        output.print(plain(sentence))
    if count := scores.get("unlabelled_rows"):
        taken = scores["model_labelled_rows"]
        fates = [f"{rows} model-labelled {label}" for label, rows in sorted(taken.items())]
        fates.append(f"{count - sum(taken.values())} left out as doubtful")
        output.print(plain(f"Of {count} row(s) with no label: {', '.join(fates)}"))
    if "held_out_windows" not in scores:
        output.print(f"The student was taught by the {scores['teacher']} teacher.")
        return
    output.print(f"\nBalanced accuracy in %, on {scores['held_out_windows']} held-out windows:")
    table = new_table("", "as recorded", "augmented", numbers_from=1)
    for title, accuracies in scores["as_recorded_and_augmented"].items():
        table.add_row(title, *map(percent, accuracies))
    output.print(table)
    output.print(f"The bundle holds the student of {scores['teacher']}, trained again on all data.")
