"""Getting a release or a command to one device, or to a group in stages."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from agent.messages.orders import Action, Order
from export.rollout.fleet import Fleet
from export.rollout.signing import cut_release
from firmware_bridge.errors import InputError, OrderRefusedError
from firmware_bridge.settings import parse_settings

_log = logging.getLogger(__name__)

_DEVICES_NAMED = 5
# A command expires a little before its sender gives up, so that the answer can still come back.
_ANSWER_SHARE = 0.2


class Push(NamedTuple):
    bundle: bytes
    action: Action
    assets: list[str]
    timeout_s: float


def push_to_device(fleet: Fleet, push: Push, device: str) -> None:
    """Returns once the device runs it. Raises OrderRefusedError."""
    release, pieces = cut_release(push.bundle)
    order = _order(fleet, action=push.action, devices=[device], assets=push.assets, release=release)
    if device in fleet.offline or device not in fleet.reports:
        _log.warning("%s is not online; the broker keeps the release for it", device)
    _require_success(fleet, {device: fleet.send(order, pieces)}, push.timeout_s)


def roll_out(fleet: Fleet, push: Push, group: str, stages: list[str], soak_s: float) -> list[str]:
    """Returns the members that were offline. Raises OrderRefusedError at the first failed stage."""
    members = require_members(fleet, group)
    online = [device for device in members if device not in fleet.offline]
    if not online:
        raise OrderRefusedError(f"no device of group {group} is online, so none can try it first")
    release, pieces = cut_release(push.bundle)
    sent: dict[str, str] = {}
    for size in stage_sizes(stages, len(online)):
        devices = online[len(sent) : size]
        # The last stage names no devices, so that those that are away get it when they return.
        named = devices if size < len(online) else []
        order = _order(
            fleet,
            action=push.action,
            group=group,
            devices=named,
            assets=push.assets,
            release=release,
        )
        identifier = fleet.send(order, None if sent else pieces)
        sent |= dict.fromkeys(devices if named else online, identifier)
        try:
            _require_success(fleet, sent, push.timeout_s)
            soak(fleet, sent, soak_s if named else 0)
        except OrderRefusedError as error:
            fleet.withdraw(order.inbox, order.assets)
            raise OrderRefusedError(
                f"stopped at {size} of {len(online)} devices: {error}"
            ) from error
        _log.info("%d of %d devices run it", size, len(online))
    return sorted({*members} - {*online})


def command(fleet: Fleet, devices: list[str], timeout_s: float, **fields: object) -> dict[str, str]:
    """Returns each device's order id. Commands are not kept for later. Raises OrderRefusedError."""
    sent: dict[str, str] = {}
    ask(fleet, devices, timeout_s, sent, fields)
    require_answering(devices, sent)
    return sent


def ask(
    fleet: Fleet,
    devices: list[str],
    timeout_s: float,
    sent: dict[str, str],
    fields: Mapping[str, object],
) -> None:
    """Send a command to those that answer, and add its ids to `sent`. Raises OrderRefusedError."""
    began_at = time.monotonic()
    online = [d for d in devices if d in fleet.reports and d not in fleet.offline]
    for device in fleet.answering(online, timeout_s / 2):
        expiry_s = fleet.uptime_at(device, began_at + (1 - _ANSWER_SHARE) * timeout_s)
        bound = {"session": fleet.reports[device].session, "expires_at_uptime_s": expiry_s}
        sent[device] = fleet.send(_order(fleet, devices=[device], **bound, **fields))
    # Even after a refusal, each of the others must have answered or expired before this ends.
    fleet.wait(lambda: not _unanswered(fleet, sent), began_at + timeout_s - time.monotonic())
    _require_done(fleet, sent, timeout_s)


def require_answering(devices: list[str], sent: dict[str, str]) -> None:
    if away := [device for device in devices if device not in sent]:
        raise OrderRefusedError(f"not online or not answering, so not done: {some(away)}")


def soak(fleet: Fleet, sent: dict[str, str], soak_s: float) -> None:
    """Wait for rollbacks. Raises OrderRefusedError at the first."""
    fleet.wait(partial(_failures, fleet, sent), soak_s)
    _require_no_failure(fleet, sent)


def stage_sizes(stages: list[str], devices: int) -> list[int]:
    """How many devices have it after each stage. Raises InputError."""
    return sorted({*(_stage_size(stage, devices) for stage in stages), devices})


def require_members(fleet: Fleet, group: str) -> list[str]:
    members = fleet.members(group)
    if not members:
        raise InputError(f"no device has reported group {group}; set updates.groups on them")
    return members


def _order(fleet: Fleet, **fields: object) -> Order:
    return parse_settings(Order, fields | {"number": fleet.next_number()}, "options")


def _stage_size(stage: str, devices: int) -> int:
    try:
        size = math.ceil(float(stage[:-1]) * devices / 100) if stage.endswith("%") else int(stage)
    except (ValueError, OverflowError):
        size = 0
    if size < 1:
        raise InputError(f"a stage is a number of devices or a percentage, not '{stage}'")
    return min(size, devices)


def _failures(fleet: Fleet, sent: dict[str, str]) -> dict[str, list[str]]:
    devices_by_reason = defaultdict(list)
    for device, identifier in sent.items():
        step = fleet.step_of(device, identifier)
        if step and step.failed:
            devices_by_reason[f"{step.step}: {step.reason}"].append(device)
    return devices_by_reason


def _unanswered(fleet: Fleet, sent: dict[str, str]) -> list[str]:
    steps = {device: fleet.step_of(device, order) for device, order in sent.items()}
    return [device for device, step in steps.items() if not (step and step.done)]


def _require_success(fleet: Fleet, sent: dict[str, str], timeout_s: float) -> None:
    fleet.wait(lambda: not _unanswered(fleet, sent) or bool(_failures(fleet, sent)), timeout_s)
    _require_done(fleet, sent, timeout_s)


def _require_done(fleet: Fleet, sent: dict[str, str], timeout_s: float) -> None:
    _require_no_failure(fleet, sent)
    if waiting := _unanswered(fleet, sent):
        raise OrderRefusedError(f"{some(waiting)} did not confirm it within {timeout_s:g} s")


def _require_no_failure(fleet: Fleet, sent: dict[str, str]) -> None:
    if failures := _failures(fleet, sent):
        raise OrderRefusedError("; ".join(f"{some(d)} {why}" for why, d in failures.items()))


def some(devices: list[str]) -> str:
    """The first few names, and how many more there are."""
    more = len(devices) - _DEVICES_NAMED
    return ", ".join(devices[:_DEVICES_NAMED]) + (f" and {more} more" if more > 0 else "")
