"""`gearwatch predict`."""

import argparse

from agent.models.model import Model
from agent.monitoring.recordings import judge_entry
from firmware_bridge.tables.table import read_recordings
from gearwatch.options import add_model_and_table
from gearwatch.terminal import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_table(parser)


def run(arguments: argparse.Namespace) -> None:
    model = Model.load(arguments.model)
    for row in read_recordings(arguments.table):
        for window, prediction, *_ in judge_entry(row.entry, model):
            line = {"file": row.cells["file"], "start_s": round(window.block.start_s, 6)}
            line |= {"label": prediction.label, "confidence": round(prediction.confidence, 4)}
            print_json(
                line | {"familiar": prediction.familiar, "sensor_problem": window.sensor_problem}
            )
