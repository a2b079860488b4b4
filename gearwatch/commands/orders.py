"""The commands that each send one signed order, and wait for it to be carried out."""

import argparse

from agent.messages.orders import ALL_CONFIGS, Inbox
from export.rollout import configs, stages
from firmware_bridge.errors import InputError, OrderRefusedError
from gearwatch.order_options import add_order_options, reach_target, show_changes

_ERASES = {
    "repaired": "a repair erases what was learned",
    "accept": "accepting replaces the baseline",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_order_options(parser)
    parser.set_defaults(to=None, minutes=0.0, note=None, config=None)
    if parser.get_default("command") == "rollback":
        meaning = "an id such as site@3fa2c1d0, or 'configured'; default: one back"
        what = parser.add_mutually_exclusive_group()
        what.add_argument("--to", metavar="MODEL", help=meaning)
        meaning = "undo a pushed config instead: the latest, the one of this id, or 'all'"
        what.add_argument("--config", nargs="?", const="", metavar="ID", help=meaning)
    if parser.get_default("command") == "mute":
        meaning = "0 ends a mute; default: 60"
        parser.add_argument("--minutes", type=float, default=60.0, metavar="N", help=meaning)
    if parser.get_default("command") == "acknowledge":
        parser.add_argument("--note", metavar="TEXT", help="such as who, and which work order")


def run(arguments: argparse.Namespace) -> None:
    action, group = arguments.command, arguments.group
    if arguments.config is not None:
        _roll_back_config(arguments)
        return
    if action in _ERASES and group:
        raise InputError(f"{_ERASES[action]}, so name one --device")
    with reach_target(arguments) as fleet:
        devices = stages.require_members(fleet, group) if group else [arguments.device]
        assets = fleet.assets_of(devices[0])
        if action in _ERASES and not arguments.asset and len(assets) > 1:
            raise InputError(f"{_ERASES[action]}; name an --asset: {', '.join(assets)}")
        fields = {"action": action, "to_model": arguments.to, "mute_s": 60 * arguments.minutes}
        fields |= {"assets": arguments.asset, "note": arguments.note}
        if action == "rollback":
            # A device that is away, or is set up anew, would still take the release that is kept.
            fleet.withdraw(Inbox.of(group, arguments.device), arguments.asset)
        stages.command(fleet, devices, arguments.timeout, **fields)
    print(f"{action}: done on {arguments.device or f'{len(devices)} devices'}")


def _roll_back_config(arguments: argparse.Namespace) -> None:
    group, wanted = arguments.group, arguments.config
    with reach_target(arguments) as fleet:
        devices = stages.require_members(fleet, group) if group else [arguments.device]
        if group and not wanted:
            # After a roll-out that has stopped, the latest config is not the same on all members.
            ids = {one for d in devices for one in (fleet.reports[d].configs or {}).values()}
            choices = stages.some(sorted(filter(str.isalnum, ids))) or "none"
            raise InputError(f"for a group, give --config the id to undo; in force: {choices}")
        fields = {"action": "rollback_config", "undo_config": wanted or None}
        sent: dict[str, str] = {}
        stages.ask(fleet, devices, arguments.timeout, sent, fields | {"assets": arguments.asset})
        changes = configs.changes_by_device(fleet, sent)
    show_changes(changes)
    stages.require_answering(devices, sent)
    if not any(changes.values()) and wanted not in ("", ALL_CONFIGS):
        raise OrderRefusedError(f"config {wanted} is not in force there, so nothing was undone")
    print(f"rollback: done on {arguments.device or f'{len(devices)} devices'}")
