"""Whole commands as a user runs them, on usual inputs and on far larger ones."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.common import copy_of, parser_with_data, print_table
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.tables.table import read_table
from tests.machines import RPM, Machine

RATE_HZ = 25_600
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"""


def timed(*words):
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", "gearwatch", *map(str, words)]
    cpu_s, peak_kb = map(float, subprocess.check_output(command).split())
    return [f"{cpu_s:.2f}", f"{peak_kb / 1000:.0f}"]


def write_repeated(path, signal, repeats):
    if path.suffix == ".csv":
        path.write_text("g\n" + "".join(f"{value:.4f}\n" for value in signal) * repeats)
    elif path.suffix == ".npy":
        np.save(path, np.tile(signal, repeats))
    else:
        soundfile.write(path, np.tile(signal / np.abs(signal).max(), repeats), RATE_HZ, "PCM_24")


def analyze_rows(folder):
    signal = Machine(rate_hz=RATE_HZ).samples(10, "inner_race")[0]
    options = ("--rate", RATE_HZ, "--rpm", RPM, "--bearing", "6205")
    report = ("--report", folder / "a.html")
    for suffix, *more in ((".npy",), (".wav",), (".flac",), (".csv",), (".wav", *report)):
        cells, path = [], folder / f"a{suffix}"
        for repeats in (1, 360):
            write_repeated(path, signal, repeats)
            cells += timed("analyze", path, *options, *more)
        path.unlink()
        yield [f"`analyze`, {suffix} {''.join(more[:1])}", *cells]


def multiplied(table, folder, times):
    """So many copies of each row's samples, each with its own faint noise."""
    rng, copies = np.random.default_rng(0), []
    for row in read_table(table) * times:
        samples = open_recording(row.entry).read()
        path = Path(tempfile.mkdtemp(dir=folder)) / "copy.npy"
        np.save(
            path, samples + 0.02 * samples.std() * rng.standard_normal(samples.shape, np.float32)
        )
        copies.append((row, path))
    paths = (path for _, path in copies)
    blank = dict.fromkeys(("start_s", "end_s", "scale", "channels"), lambda _: "")
    return copy_of(
        [row for row, _ in copies],
        Path(tempfile.mkdtemp(dir=folder)) / "data.csv",
        file=lambda _: next(paths),
        **blank,
    )


def table_rows(data, folder):
    def and_tenfold(table):
        return table, multiplied(table, folder, 10)

    trainings = and_tenfold(data / "protocols/new-load/0hp-train.csv")
    tests = and_tenfold(data / "protocols/new-load/0hp-test.csv")
    strokes = and_tenfold(data / "turnout/field.csv")
    lives = data / "lives/femto.csv"
    lives = lives, copy_of(read_table(lives) * 10, folder / "lives.csv")
    model, output = folder / "m.gwm", folder / "out.csv"
    for title, tables, words in (
        ("`train`", trainings, lambda table: ("train", table, "-o", model)),
        ("`predict`", tests, lambda table: ("predict", model, table)),
        (
            "`evaluate --report`",
            tests,
            lambda t: ("evaluate", model, t, "--report", folder / "a.html"),
        ),
        ("`labels repair`", trainings, lambda table: ("labels", "repair", table, "-o", output)),
        ("`discover`", strokes, lambda table: ("discover", table, "-o", output)),
        ("`life fit`", lives, lambda table: ("life", "fit", table, "-o", folder / "life.gwm")),
        ("`life replay`", lives, lambda table: ("life", "replay", table)),
    ):
        yield [title, *(cell for table in tables for cell in timed(*words(table)))]
    hundredfold = multiplied(trainings[0], folder, 100)
    yield ["`train`, a hundred times the data", "", "", *timed("train", hundredfold, "-o", model)]


def rows(data, folder):
    yield ["`--help`", *timed("--help"), "", ""]
    yield ["`init`", *timed("init", folder / "agent.yaml"), "", ""]
    yield ["`keygen`", *timed("keygen", "-o", folder / "plant"), "", ""]
    yield from analyze_rows(folder)
    yield from table_rows(data, folder)


if __name__ == "__main__":
    recordings = parser_with_data(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Command", "Usual input, CPU s", "MB", "Large input, CPU s", "MB"]
        print_table(header, rows(recordings, Path(scratch)))
