"""Getting a config to devices: all of them check it first, and then take it in stages."""

import logging
from collections import defaultdict
from typing import NamedTuple

from agent.messages.orders import SentConfig
from export.rollout import stages
from export.rollout.fleet import Fleet
from firmware_bridge.errors import OrderRefusedError

_log = logging.getLogger(__name__)


class ConfigPush(NamedTuple):
    config: SentConfig
    assets: list[str]
    timeout_s: float


def preview(fleet: Fleet, push: ConfigPush, devices: list[str]) -> dict[str, list[str]]:
    """By device that answers, what would change. Raises OrderRefusedError if any refuses."""
    fields = {"action": "preview", "config": push.config, "assets": push.assets}
    sent: dict[str, str] = {}
    try:
        stages.ask(fleet, devices, push.timeout_s, sent, fields)
    except OrderRefusedError as error:
        raise OrderRefusedError(f"nothing was changed: {error}") from error
    return changes_by_device(fleet, sent)


def roll_out(
    fleet: Fleet, push: ConfigPush, devices: list[str], sizes: list[int], soak_s: float
) -> None:
    """Raises OrderRefusedError at the first failed stage, and says how to undo the others."""
    fields = {"action": "configure", "config": push.config, "assets": push.assets}
    sent: dict[str, str] = {}
    for size in sizes:
        stage = devices[len(sent) : size]
        try:
            stages.ask(fleet, stage, push.timeout_s, sent, fields)
            stages.require_answering(stage, sent)
            stages.soak(fleet, sent, soak_s if size < len(devices) else 0)
        except OrderRefusedError as error:
            if len(devices) == 1:
                raise
            steps = (fleet.step_of(device, order) for device, order in sent.items())
            is_taken = not all(step and step.failed for step in steps)
            undo = f"; to undo it, use rollback --config {push.config.id}" * is_taken
            raise OrderRefusedError(
                f"stopped at {size} of {len(devices)} devices: {error}{undo}"
            ) from error
        if len(devices) > 1:
            _log.info("%d of %d devices have it", size, len(devices))


def changes_by_device(fleet: Fleet, sent: dict[str, str]) -> dict[str, list[str]]:
    steps = {device: fleet.step_of(device, order) for device, order in sent.items()}
    return {device: step.changes or [] for device, step in steps.items() if step}


def in_words(changes: dict[str, list[str]]) -> list[str]:
    """Devices with the same changes share a heading."""
    devices_by_changes = defaultdict(list)
    for device, own in changes.items():
        devices_by_changes[tuple(own)].append(device)
    lines = []
    for shared, devices in devices_by_changes.items():
        lines.append(f"{stages.some(devices)}:{'' if shared else ' nothing changes'}")
        lines += [f"  {change}" for change in shared]
    return lines
