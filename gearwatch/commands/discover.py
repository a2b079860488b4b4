"""`gearwatch discover`."""

import argparse
from pathlib import Path

from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError
from firmware_bridge.tables.table import read_table
from firmware_bridge.tables.writing import write_revised_table
from gearwatch.options import add_seed, add_table, require_writable
from trainer.examples.cluster_names import names_path, names_template, read_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_table(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="GROUPS.csv")
    add_seed(parser)


def run(arguments: argparse.Namespace) -> None:
    output, seed = arguments.output, arguments.seed or 0
    require_writable(output, not_over=arguments.table)
    names, page = names_path(output), output.with_suffix(".html")
    if page == output:
        raise InputError(f"{output} is where the page goes; name a .csv file for -o")
    if names.exists() and any(read_names(names).values()):
        raise InputError(f"{names} names the clusters of an earlier run; choose another -o")
    from gearwatch.pages.discovery_report import write_discovery_report
    from trainer.discovery.discover import discover
    from trainer.examples.clips import open_clips

    rows = read_table(arguments.table)
    clips = open_clips(rows)
    discovery = discover(clips, seed)
    found = discovery.row_clusters()
    numbers = sorted({number for number, _ in found})
    cells = [{"cluster": number, "cluster_share": round(share, 2)} for number, share in found]
    write_revised_table(output, arguments.table, rows, cells)
    write_atomically(names, names_template(numbers).encode())
    write_discovery_report(page, discovery, clips, names)
    print(f"Found {len(numbers)} clusters in {len(rows)} rows. Look at {page},")
    print(f"name them in {names}, then: gearwatch train {output} -o site.gwm")
