"""The plain spectrum's lines at the rates of each shaft, mesh and gear."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agent.features.spectrum import (
    FLOOR_BINS,
    NEIGHBOURS,
    TINY_POWER,
    Indices,
    Spectrum,
    decibels,
    hann_offset,
    velocity_weights,
)
from agent.features.speed import Speed
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.samples import Floats

SHAFT_MULTIPLES = (1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5)
# A plain peak is placed to within this, so one further off is another part's, as a hum beside 2x.
_MISS_BINS = 0.22
_MISSED_SHARE = 0.02
# Beyond this, a height tells only how quiet the machine is.
_PLAIN_DB = 18.0

# Each is scaled to about 0 to 3, and only the two velocities depend on the gain.
COLUMNS = (
    *(f"height of tone {n}" for n in range(len(SHAFT_MULTIPLES))),
    *(f"tone {n} over the strongest" for n in range(len(SHAFT_MULTIPLES))),
    "velocity of the strongest tone",
    "velocity of the fault's own tones",
    "share of the power",
)


class ToneLines(NamedTuple):
    """Arrays are (channels, signatures, lines), or lack the channels."""

    lines_hz: Floats
    heights_db: Floats
    squared_mm_s: Floats
    """Of all that lies at each line."""
    weights: Floats
    """The same, less what is better put down to another part."""
    own: Floats
    """1 for the tones that each fault lifts, and 0 for the rest."""


class _Table(NamedTuple):
    orders: Floats
    drives: Indices
    own: Floats
    counts: Floats
    """0 for a line that says nothing of this fault."""


class TonePlan(NamedTuple):
    """What follows from the speed alone. Arrays end with (signatures, lines)."""

    table: _Table
    exact: Floats
    """Where each line lies, in bins."""
    lines_hz: Floats
    around: Indices
    """The nearest bin, between its two neighbours."""
    floor_blocks: Indices
    in_reach: Floats
    offsets: Floats
    """Of the nearest bin from the line."""
    slack: Floats
    velocity_weights: Floats

    @classmethod
    def of(
        cls,
        kinematics: Kinematics,
        signatures: tuple[Signature, ...],
        speed: Speed,
        duration_s: float,
        bins: int,
    ) -> "TonePlan":
        table = _table(kinematics, signatures)
        ratios, errors = np.array([speed.ratios, speed.errors], np.float32)[:, table.drives, None]
        exact = table.orders * (ratios * np.float32(speed.shaft_hz * duration_s))
        centres = (exact + 0.5).astype(np.intp)
        in_reach = (centres > 1) & (centres < bins - 1)
        centres *= in_reach
        return cls(
            table,
            exact,
            exact / duration_s,
            centres + NEIGHBOURS,
            centres // FLOOR_BINS,
            in_reach.astype(np.float32),
            (centres - exact).astype(np.float32),
            _MISS_BINS + 1.5 * errors * exact,
            velocity_weights(duration_s, bins).take(centres),
        )


def tone_lines(spectrum: Spectrum, plan: TonePlan, columns: Floats) -> ToneLines:
    """The COLUMNS are written to `columns`, which is (channels, signatures, columns)."""
    table, around = plan.table, spectrum.power.take(plan.around, axis=1)
    power = np.add.reduce(around, 1) * plan.in_reach
    floors_db = spectrum.floor_db.take(plan.floor_blocks, axis=1)
    if spectrum.drift is not None:
        slope = spectrum.drift[..., None] / np.maximum(plan.exact, 1) ** 2
        floors_db = np.maximum(floors_db, decibels(slope + TINY_POWER))
    heights_db = np.maximum(decibels(np.maximum.reduce(around, 1)), floors_db) - floors_db
    heights_db *= plan.in_reach

    sizes = np.sqrt(around)
    misses = (hann_offset(sizes[:, 0], sizes[:, 1], sizes[:, 2]) + plan.offsets) / plan.slack
    misses *= misses
    counts = np.maximum(1 / (1 + misses * misses * misses), _MISSED_SHARE) * table.counts
    squared_mm_s = power * plan.velocity_weights
    weights = squared_mm_s * counts
    strongest = np.maximum.reduce(weights, 2, keepdims=True) + 1e-20

    totals = np.concatenate([strongest, np.add.reduce(weights * table.own, 2, keepdims=True)], 2)
    shares = np.add.reduce(power * counts, 2, keepdims=True) / spectrum.variance[..., None]
    parts = [
        np.minimum(heights_db, _PLAIN_DB) * (table.counts * 0.1),
        np.sqrt(weights / strongest),
        np.minimum(np.log10(totals + 0.01), 2.6),
        np.log10(shares + 1e-5) * 0.5,
    ]
    np.concatenate(parts, 2, out=columns)
    return ToneLines(plan.lines_hz, heights_db, squared_mm_s, weights, table.own)


def tone_orders(signature: Signature) -> list[float]:
    if (mesh := signature.mesh) is None:
        return [signature.order * multiple for multiple in SHAFT_MULTIPLES]
    tones = [mesh.tone_order(harmonic) for harmonic in (1, 2, 3, 4)]
    if signature.part == "gear":
        first = [tones[0] + step * signature.order for step in (0, -1, 1, -2, 2, -3, 3, -4, 4)]
        return [*first, *(tones[1] + step * signature.order for step in (0, -2, 2))]
    driving, driven, *_ = mesh.gear_orders.values()
    return tones + [tones[0] + step * gear for gear in (driving, driven) for step in (-1, 1, -2, 2)]


@lru_cache(maxsize=256)
def _table(kinematics: Kinematics, signatures: tuple[Signature, ...]) -> _Table:
    orders = np.abs(np.array([tone_orders(s) for s in signatures], np.float32))
    own, counts = np.zeros_like(orders), np.ones_like(orders)
    for row, signature in enumerate(signatures):
        if not signature.strikes:
            own[row, slice(*FAULTS[signature.fault].own_tones)] = 1
        # Sound bearings hum at their fault frequencies too, so only their envelopes count.
        counts[row] = signature.part != "bearing"
        if signature.part == "shaft" and signature.order != signature.shaft_order:
            counts[row] = own[row]  # the fractions of such a rate are the shaft's own lines
        if signature.part == "shaft":
            # Pistons and vanes make their own tones, which are no sign of anything else.
            for order, drive in (*kinematics.pistons, *kinematics.vanes):
                if drive == signature.drive and (order, "vane_pass") != (
                    signature.order,
                    signature.fault,
                ):
                    multiples = orders[row] / order
                    counts[row] *= np.abs(multiples - np.maximum(np.rint(multiples), 1)) > 0.01
    return _Table(orders, np.array([s.drive for s in signatures]), own * counts, counts)
