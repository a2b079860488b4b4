"""Reading an agent's config on the workstation, where what cannot change may be left out."""

from pathlib import Path
from typing import Any

from pydantic import Field

from agent.live.changeable import device_wiring, digest, sent_form
from agent.live.config import AgentConfig, AssetConfig, PointConfig
from agent.messages.base import Name
from agent.messages.orders import SentConfig
from firmware_bridge.errors import InputError
from firmware_bridge.settings import load_settings


class _Point(PointConfig):
    source: Any = None

    @property
    def has_own_source(self) -> bool:
        """It may have one on the device, which therefore checks how channels are shared."""
        return True


class _Asset(AssetConfig):
    source: Any = None
    points: dict[str, _Point] = Field(default_factory=dict)  # type: ignore[assignment]


class _File(AgentConfig):
    device: Name = ""
    assets: dict[Name, _Asset] = Field(min_length=1)  # type: ignore[assignment]


def read_config(path: Path, device: str | None, named: list[str]) -> tuple[SentConfig, list[str]]:
    """The config, and the names of the assets to set or remove. Raises InputError.

    An empty list of names stands for all of a device's assets.
    For a group, `device` is None. Its members differ in all but the assets that the file lists.
    """
    file = load_settings(_File, path)
    if device and file.device not in ("", device):
        raise InputError(
            f"{path} is the config of {file.device}, not of {device}; to send it all the same, "
            "remove its line 'device'"
        )
    chosen = set(named or file.assets)
    assets = {n: sent_form(asset) for n, asset in file.assets.items() if n in chosen}
    fixed = device_wiring(file) if device else {}
    fixed.pop("device", None)
    scope = named or ([] if device else list(assets))
    identifier = digest([{n: a.settings for n, a in assets.items()}, sorted({*named} - {*assets})])
    return SentConfig(id=identifier[:8], assets=assets, fixed=fixed), scope
