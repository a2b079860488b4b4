"""`gearwatch push`."""

import argparse
from pathlib import Path

from agent.messages.orders import Action
from agent.models.bundle import bundle_bytes, parse_bundle
from agent.models.model import Model
from export.rollout import stages
from gearwatch.order_options import add_order_options, add_stage_options, reach_target
from gearwatch.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="M.gwm")
    add_order_options(parser, timeout_s=300.0)
    parser.add_argument("--shadow", action="store_true", help="run it beside the active model")
    add_stage_options(parser)


def run(arguments: argparse.Namespace) -> None:
    bundle = bundle_bytes(arguments.model)
    model = Model(parse_bundle(bundle, str(arguments.model)))
    action: Action = "shadow" if arguments.shadow else "activate"
    push, away = stages.Push(bundle, action, arguments.asset, arguments.timeout), []
    with reach_target(arguments) as fleet:
        if group := arguments.group:
            away = stages.roll_out(fleet, push, group, arguments.stages.split(","), arguments.soak)
        else:
            stages.push_to_device(fleet, push, arguments.device)
    outcome = "in the shadow" if arguments.shadow else "active"
    print(f"{model.id} is {outcome} on {arguments.device or f'group {arguments.group}'}")
    if away:
        print(f"These get it when they return: {printable(', '.join(away))}")
