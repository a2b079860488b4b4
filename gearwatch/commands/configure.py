"""`gearwatch configure`."""

import argparse
from pathlib import Path

from export.rollout import configs, stages
from export.rollout.config_file import read_config
from firmware_bridge.errors import InputError, OrderRefusedError
from gearwatch.order_options import add_order_options, add_stage_options, reach_target, show_changes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="AGENT.yaml")
    add_order_options(parser, timeout_s=60.0)
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    add_stage_options(parser)


def run(arguments: argparse.Namespace) -> None:
    device, group, stage_list = arguments.device, arguments.group, arguments.stages.split(",")
    config, assets = read_config(arguments.config, device, arguments.asset)
    stages.stage_sizes(stage_list, 1)  # to fail before the work, not after it
    push = configs.ConfigPush(config, assets, arguments.timeout)
    with reach_target(arguments) as fleet:
        members = stages.require_members(fleet, group) if group else [device]
        changes = configs.preview(fleet, push, members)
        known = {asset for member in changes for asset in fleet.assets_of(member)}
        if changes and (unknown := sorted(set(assets) - known - config.assets.keys())):
            raise InputError(f"neither {arguments.config} nor a device has an asset {unknown[0]}")
        show_changes(changes)
        changing = [member for member in changes if changes[member]]
        if changing and not arguments.dry_run:
            sizes = stages.stage_sizes(stage_list, len(changing))
            configs.roll_out(fleet, push, changing, sizes, arguments.soak)
            print(f"config {config.id} is active on {device or f'{len(changing)} devices'}")
        elif changing:
            print(f"config {config.id} was not sent, since this is a dry run")
    if away := [member for member in members if member not in changes]:
        raise OrderRefusedError(
            f"not online or not answering: {stages.some(away)}; a config is not kept for later, "
            "so run this again then"
        )
