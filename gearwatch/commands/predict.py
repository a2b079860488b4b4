"""`gearwatch predict`."""

import argparse

from agent.models.model import Model
from agent.monitoring.recordings import assess_entry
from agent.payloads import prediction_fields
from firmware_bridge.tables.table import read_recordings
from gearwatch.options import add_model_and_table
from gearwatch.terminal import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_table(parser)


def run(arguments: argparse.Namespace) -> None:
    model = Model.load(arguments.model)
    for row in read_recordings(arguments.table):
        for assessment in assess_entry(row.entry, model):
            reading = assessment.reading
            line = {"file": row.cells["file"], "start_s": round(reading.start_s, 6)}
            print_json(
                line | prediction_fields(reading) | {"sensor_problem": reading.sensor_problem}
            )
