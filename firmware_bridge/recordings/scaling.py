"""From a file's numbers to g: which unit counts, and why."""

from typing import NamedTuple

import numpy as np

from firmware_bridge.recordings.columns import HEAD_SAMPLES, Channel
from firmware_bridge.recordings.units import G_PER, LETTERS, OTHER_MOTION, mentioned_unit

# A cheap sensor's offset and gain put gravity up to this far from 1 g.
_GRAVITY_TOLERANCE = 0.15
_UNITS_OF_GRAVITY = ("g", "m/s²", "mg", "mm/s²", "ft/s²", "in/s²")
_REMEDY = "--unit, or --scale in g per unit ('unit' or 'scale' in a table, a config or Python)"


class Scaling(NamedTuple):
    scales: tuple[float, ...]
    is_known: bool
    note: str
    """Which unit was used, and why."""
    doubt: str = ""
    """Why the values are probably not in g, although no unit is declared."""


def scaling_of(channels: dict[str, Channel], unit: str | None, scale: float | None) -> Scaling:
    """`unit` and `scale` are the user's, and override the file's. Raises ValueError."""
    units = dict.fromkeys(channel.unit for channel in channels.values())
    declared = " and ".join(LETTERS.get(one, one) for one in units if one)
    if given := scale or G_PER.get(unit or ""):
        instead = f", in place of the file's {declared}" if declared not in ("", unit) else ""
        note = f"Unit: {unit or f'{given:g} g per unit of the file'}, as given{instead}."
        return Scaling((given,) * len(channels), True, note)
    if motion := OTHER_MOTION.intersection(units):
        raise ValueError(
            f"it is in {min(motion)}, which is no acceleration; export it in g or m/s², or give "
            "'scale' to judge it as it is"
        )
    scales = tuple(G_PER.get(channel.unit, 1.0) for channel in channels.values())
    if units.keys() <= G_PER.keys():
        return Scaling(scales, True, f"Unit: {declared}, as the file declares.")
    bare = {name: channel for name, channel in channels.items() if not channel.unit}
    mentioned = mentioned_unit(" ".join([*bare, *{one.heading for one in bare.values()}]))
    gravity, doubt = _unit_of_gravity(list(bare.values())), ""
    if gravity not in ("", "g"):
        doubt = f"it declares no unit, and its offset looks like gravity in {gravity}"
    elif mentioned:
        doubt = f"it mentions {mentioned}, but not plainly as the unit of its signals"
    why = f"its values are in {declared}" if declared else "it declares no unit"
    why += ", but its offset looks like gravity in g" * (gravity == "g")
    note = f"Unit: taken as g; {doubt or why}. For true levels give --unit or --scale."
    return Scaling(scales, False, note, doubt and f"{doubt}; say which it is with {_REMEDY}")


def _unit_of_gravity(channels: list[Channel]) -> str:
    """Gravity lies along one axis, or is shared between neighbouring ones."""
    heads = [channel.values[:HEAD_SAMPLES].astype(np.float64) for channel in channels]
    # The mean of a few thousand samples of vibration strays from zero by chance, but not so far.
    offsets = [head.mean() * (abs(head.mean()) > 0.2 * head.std()) for head in heads]
    sizes = [np.linalg.norm(offsets[n : n + k]) for k in (3, 1) for n in range(len(offsets))]
    pairs = ((size, unit) for size in sizes for unit in _UNITS_OF_GRAVITY)
    return next((u for size, u in pairs if abs(size * G_PER[u] - 1) < _GRAVITY_TOLERANCE), "")
