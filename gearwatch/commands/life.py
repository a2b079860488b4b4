"""`gearwatch life`."""

import argparse
from pathlib import Path

from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from agent.monitoring.recordings import asset_of, replay_life
from firmware_bridge.tables.table import read_table
from gearwatch.options import add_model_option, add_report_option, add_table, require_writable
from gearwatch.terminal import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    fit = actions.add_parser("fit", help="add a remaining-life model to a bundle")
    fit.add_argument("-o", "--output", type=Path, required=True, metavar="M.gwm")
    replay = actions.add_parser("replay", help="a JSON line per snapshot, from its past alone")
    add_report_option(replay)
    for action, function in ((fit, _fit), (replay, _replay)):
        add_table(action, "LIVES.csv")
        add_model_option(action)
        action.set_defaults(action=function)


def run(arguments: argparse.Namespace) -> None:
    arguments.action(arguments, Model.load(arguments.model))


def _fit(arguments: argparse.Namespace, base: Model) -> None:
    from export.bundle_writer import pack_bundle, write_bundle
    from trainer.life_fitting import fit_life, read_lives, scope_of

    require_writable(arguments.output, not_over=arguments.table)
    lives = read_lives(arguments.table, base)
    failed = sum(life.failed for life in lives)
    history = {"table": arguments.table.name, "failed": failed, "running": len(lives) - failed}
    scope = scope_of(lives)
    provenance = {"lives": history, "life_scope": scope and scope.model_dump()}
    changes = {
        "name": arguments.output.stem,
        "life": fit_life(lives),
        "provenance": base.card.provenance | provenance,
    }
    bundle = pack_bundle(base.card.model_copy(update=changes), base.bundle.networks)
    model = write_bundle(arguments.output, bundle)
    print(f"Wrote {arguments.output}, model {model.id}, from {len(lives)} lives; {failed} failed")


def _replay(arguments: argparse.Namespace, model: Model) -> None:
    courses = []
    for row in read_table(arguments.table):
        course = []
        monitor = Monitor(asset_of(row.entry), model)
        for age_s, (*_, verdict, outlook) in replay_life(row.entry, monitor):
            said = verdict.model_dump(mode="json", include={"state", "fault", "notices"})
            place = {"file": row.cells["file"], "age_s": age_s}
            print_json(place | said | outlook.model_dump(mode="json"))
            if arguments.report:
                course.append((verdict.state, outlook))
        courses.append((row, course))
    if arguments.report:
        from gearwatch.pages.life_report import write_life_report

        write_life_report(arguments.report, courses)
