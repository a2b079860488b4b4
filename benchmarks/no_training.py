"""The built-in model and the baseline on real recordings, through the command line."""

import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import parser_with_data, print_table, run_for_json
from firmware_bridge.tables.table import read_table

SPEED_ERRORS = (1.0, 1.1, 0.9)


def analyze(entry, *options, speed_error=1.0):
    rpm = entry.rpm * speed_error
    words = ("analyze", entry.file, "--rate", entry.sample_rate_hz, "--rpm", rpm, "--json")
    (verdict,) = run_for_json(*words, *options)
    return verdict["fault"] or verdict["state"]


def tally(rows, *options):
    cells = []
    for error in SPEED_ERRORS:
        counts = Counter(analyze(row.entry, *options, speed_error=error) for row in rows)
        cells.append(", ".join(f"{count} {name}" for name, count in counts.most_common()))
    return cells


def without_baseline(data):
    groups = {}
    for row in read_table(data / "cwru/all.csv"):
        kind = {"yes": ", diagnosable", "no": ", not diagnosable"}.get(row.cells["diagnosable"], "")
        faint = row.entry.file.stem in ("197", "198", "199")
        groups.setdefault(f"CWRU {'197 to 199' if faint else row.entry.label + kind}", []).append(
            row
        )
    for name, folder in (("HIT", "hit"), ("Gearbox", "gearbox")):
        for row in read_table(data / folder / "all.csv"):
            groups.setdefault(f"{name} {row.entry.label}", []).append(row)
    table = []
    for name, rows in sorted(groups.items()):
        geometry = ("--teeth", "32:80") if name.startswith("Gearbox") else ("--bearing", "6205")
        table.append([name, *tally(rows, *geometry)])
    print_table(["Records", "Stated speed", "10 % high", "10 % low"], table)


@contextmanager
def baseline_of(entries):
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "baseline.csv"
        table.write_text("\n".join(["file", *(str(entry.file.resolve()) for entry in entries)]))
        yield table


def with_baseline(data):
    rows = read_table(data / "gearbox/all.csv")
    known = [
        r.entry for r in rows if r.entry.label == "healthy" and r.entry.load_pct in (0, 40, 80)
    ]
    with baseline_of(known) as baseline:
        table = [
            [e.label, f"{e.load_pct:.0f}", analyze(e, "--teeth", "32:80", "--baseline", baseline)]
            for e in (row.entry for row in rows if row.entry not in known)
        ]
    print_table(["Gearbox", "Load %", "With the healthy 0, 40 and 80 % as baseline"], table)


def from_the_field(data):
    table = []
    for row in read_table(data / "field/all.csv"):
        entry, described = row.entry, row.entry.file.with_suffix(".yaml")
        orders = ",".join(f"{order:g}" for order in dict(entry.bearing or {}).values() if order)
        geometry = ("--asset", described) if described.exists() else ("--orders", orders)
        table.append(
            [entry.file.stem, entry.label, analyze(entry, *geometry, "--scale", entry.scale)]
        )
    print_table(["Record", "Label", "Verdict"], table)


def rotor(data):
    entries = [row.entry for row in read_table(data / "rotor/all.csv")]
    known = [entry for entry in entries if entry.label == "healthy"][:5]
    with baseline_of(known) as baseline:
        counts = Counter(
            (entry.label, analyze(entry, "--scale", entry.scale, "--baseline", baseline))
            for entry in entries
            if entry not in known
        )
    rows = [[*pair, count] for pair, count in counts.items()]
    print_table(["Rotor", "With five sound records as baseline", "Records"], rows)


if __name__ == "__main__":
    folder = parser_with_data(__doc__).parse_args().data
    without_baseline(folder)
    with_baseline(folder)
    from_the_field(folder)
    rotor(folder)
