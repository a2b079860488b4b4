"""`gearwatch evaluate`."""

import argparse

from agent.models.model import Model
from gearwatch.options import add_model_and_table, add_report_option
from gearwatch.terminal import console, new_table, percent, plain, print_json
from trainer.evaluation import Evaluation, evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_table(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_report_option(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.report:
        from gearwatch.pages.model_report import write_model_report
    model = Model.load(arguments.model)
    evaluation = evaluate(model, arguments.table, with_embeddings=bool(arguments.report))
    if arguments.json:
        print_json(evaluation.to_json())
    else:
        _print_report(evaluation)
    if arguments.report:
        title, sharing = f"{model.card.name} on {arguments.table.name}", _sharing(evaluation)
        write_model_report(arguments.report, title, model, evaluation.predictions, sharing)


def _print_report(evaluation: Evaluation) -> None:
    confusion, output = evaluation.predictions.confusion, console()
    labels = confusion.all_labels
    numbers = [f"as {number}" for number in range(len(labels))]
    table = new_table("", "class", "windows", "recall %", "F1", *numbers, numbers_from=2)
    for number, label in enumerate(labels):
        windows = confusion.windows(label)
        scores = ["-", "-"]
        if windows:
            scores = [percent(confusion.recall(label)), f"{confusion.f1(label):.3f}"]
        counts = (str(confusion.counts[label, said] or ".") for said in labels)
        table.add_row(str(number), plain(label), str(windows), *scores, *counts)
    output.print(table)
    output.print(f"\nBalanced accuracy: {percent(confusion.balanced_accuracy)} %")
    if confusion.false_alarm_rate is not None:
        output.print(f"False alarms: {percent(confusion.false_alarm_rate)} % of healthy windows")
    for sentence in _sharing(evaluation):
        output.print(sentence)


def _sharing(evaluation: Evaluation) -> list[str]:
    sentences = [
        f"Shared with training: the recording in {evaluation.rows_sharing_recording} of "
        f"{evaluation.rows} rows, and the part (group) in {evaluation.rows_sharing_group}",
        f"Unfamiliar to the model: {evaluation.unfamiliar_windows} windows",
    ]
    if evaluation.left_out_windows:
        sentences.append(f"Left out for sharing samples: {evaluation.left_out_windows} windows")
    return sentences
