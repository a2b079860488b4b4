"""What may change in a running agent, and how a config is cut along that line.

Whatever is not listed here is fixed. Only a digest of a fixed value travels, so a device never
reads a source, command, path, key or broker from the network. It can only find one in its own file.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from agent.live.config import AgentConfig, AssetConfig
from agent.messages.orders import Fixed, SentAsset
from firmware_bridge.errors import InputError
from firmware_bridge.machine.bearings import Bearing
from firmware_bridge.machine.drivetrain import Shaft
from firmware_bridge.settings import as_words

ASSET_KEYS = (
    *("rpm", "rpm_range", "load_pct", "line_hz", "bearing", "teeth", "drivetrain", "points"),
    *("machine_class", "limits", "delays", "tachometer", "trigger"),
    *("snapshot_every_s", "telemetry_every_s"),
)
POINT_KEYS = ("channels", "near")

Wiring = dict[str, Fixed]
"""An asset's fixed values by place, such as `source`, `model` and `points.motor.source`."""


def point_place(point: str, key: str = "source") -> str:
    return f"points.{point}.{key}"


def key_of(place: str) -> str:
    return place.rpartition(".")[2]


def sent_form(asset: AssetConfig) -> SentAsset:
    return SentAsset(settings=settings_of(asset, exclude_unset=True), fixed=wiring_of(asset))


def settings_of(asset: AssetConfig, exclude_unset: bool = False) -> dict[str, Any]:
    """The part that may change, with every bearing as its figures."""
    keys: Any = dict.fromkeys(ASSET_KEYS, True) | {"points": {"__all__": set(POINT_KEYS)}}
    return asset.model_dump(mode="json", by_alias=True, include=keys, exclude_unset=exclude_unset)


def is_alike(one: AssetConfig, other: AssetConfig) -> bool:
    return settings_of(one) == settings_of(other)


def wiring_of(asset: AssetConfig) -> Wiring:
    # A catalogue has done its work once the file is read.
    written = {k: v for k, v in asset.written.items() if k not in (*ASSET_KEYS, "catalogue")}
    for name, point in asset.points.items():
        own = point.written.items()
        written |= {point_place(name, key): v for key, v in own if key not in POINT_KEYS}
    return {place: _fixed(value) for place, value in written.items()}


def device_wiring(config: AgentConfig) -> dict[str, str]:
    return {key: digest(value) for key, value in config.written.items() if key != "assets"}


def edition_of(asset: AssetConfig | None) -> str:
    """It changes when somebody edits what may change, and not when gearwatch's defaults do."""
    if asset is None:
        return ""
    written = {key: value for key, value in asset.written.items() if key in ASSET_KEYS}
    written["points"] = [
        (name, point.has_own_source, [point.written.get(key) for key in POINT_KEYS])
        for name, point in asset.points.items()
    ]
    return digest(written)


def require_changeable(name: str, settings: Mapping[str, Any]) -> None:
    """Call it before the settings are parsed, since parsing a path may open it."""
    points = settings.get("points", {})
    if not (isinstance(points, dict) and all(isinstance(p, dict) for p in points.values())):
        raise InputError(f"{name}: points is no table of points")
    strays = [key for key in settings if key not in ASSET_KEYS]
    strays += [point_place(n, key) for n, p in points.items() for key in p if key not in POINT_KEYS]
    if strays:
        raise cannot_change(f"{name}: {strays[0]}")


def cannot_change(place: str) -> InputError:
    return InputError(
        f"{place} differs from the file that the agent started with; to change it, edit that "
        "file and restart the agent"
    )


def not_as_sent(place: str) -> InputError:
    return InputError(f"{cannot_change(place)}, or else leave it out of what you send")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(_plain(value), sort_keys=True).encode()).hexdigest()[:16]


def differences(old: Mapping[str, AssetConfig], new: Mapping[str, AssetConfig]) -> list[str]:
    """A line for each, as a person reads them."""
    lines = [f"{name}: removed, and no longer monitored" for name in old if name not in new]
    lines += [f"{name}: added" for name in new if name not in old]
    for name in (name for name in new if name in old):
        before, after = (
            dict(leaf for key in ASSET_KEYS for leaf in _leaves(key, getattr(asset, key)))
            for asset in (old[name], new[name])
        )
        lines += [
            f"{name}: {place}: {before.get(place, 'none')} -> {after.get(place, 'none')}"
            for place in before | after
            if before.get(place) != after.get(place)
        ]
    return lines


def _fixed(value: object) -> Fixed:
    """Several assets may share a sensor, so a source is known apart from its channels."""
    if not isinstance(value, dict):
        return Fixed(digest=digest(value))
    given = value.get("channels")
    channels = _plain(as_words(() if given is None else given))
    listed = channels if isinstance(channels, list) else [channels]
    return Fixed(digest=digest(value | {"channels": None}), channels=tuple(map(str, listed)))


def _plain(value: object) -> Any:
    """The same for values that a file may spell in several ways, such as 5, 5.0 and "5"."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _leaves(place: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, Bearing):
        figures = (f"{key} {order:.5g}" for key, order in value if isinstance(order, float))
        yield place, ", ".join(figures) + " (estimated)" * bool(value.other_elements)
    elif isinstance(value, BaseModel):
        for key, field in type(value).model_fields.items():
            if key != "source":
                yield from _leaves(f"{place}.{field.alias or key}", getattr(value, key))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{place}.{key}", item)
    elif isinstance(value, tuple) and value and isinstance(value[0], Shaft):
        yield from _leaves(place, {shaft.shaft: shaft for shaft in value})
    elif isinstance(value, tuple) and value:
        yield place, f"[{', '.join(_plain(value))}]"
    elif value not in (None, ()):
        yield place, _plain(value)
