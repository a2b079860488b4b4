"""`gearwatch labels repair`."""

import argparse
from collections import Counter
from pathlib import Path

from firmware_bridge.tables.table import read_table
from firmware_bridge.tables.writing import write_revised_table
from gearwatch.options import add_seed, add_table, require_writable
from gearwatch.terminal import console, new_table, percent, plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    repair = actions.add_parser("repair", help="write a copy of a table with wrong labels mended")
    add_table(repair)
    repair.add_argument("-o", "--output", type=Path, required=True, metavar="FIXED.csv")
    add_seed(repair)


def run(arguments: argparse.Namespace) -> None:
    require_writable(arguments.output, not_over=arguments.table)
    from trainer.examples.clips import labelled_clips
    from trainer.labels.table_repair import cut_samples, repair_rows

    rows = read_table(arguments.table)
    clips = labelled_clips(rows, arguments.table)
    given = [clip.label for clip in clips]
    repairs = repair_rows(clips, cut_samples(clips), arguments.seed or 0)
    cells = [
        {
            "label": repair.label,
            "former_label": former,
            "confidence": round(repair.confidence, 3),
            "reason": repair.reason,
            "odd_windows_s": " ".join(f"{start_s:.2f}" for start_s in repair.odd_windows_s),
        }
        for former, repair in zip(given, repairs, strict=True)
    ]
    write_revised_table(arguments.output, arguments.table, rows, cells)
    changed = Counter(
        old for old, repair in zip(given, repairs, strict=True) if old != repair.label
    )
    table = new_table("given label", "rows", "changed", "estimated noise %", numbers_from=1)
    for label, count in sorted(Counter(given).items()):
        table.add_row(
            plain(label), str(count), str(changed[label]), percent(changed[label] / count)
        )
    console().print(table)
    console().print(f"\nWrote {arguments.output}; read its 'reason' column before you train on it.")
