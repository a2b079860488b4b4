"""Refining a stated shaft speed from the lines that turn with the shafts."""

from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from agent.features.envelope import PADDING, Envelopes
from agent.features.spectrum import FLOOR_BINS, NEIGHBOURS, Indices, Spectrum
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Floats

SPEED_TOLERANCE = 0.035
"""A motor's slip takes it up to about 3 % from the speed on its plate."""

# A line counts from where noise rarely reaches, and only so far that no single one decides.
_NOISE_DB = 6.0
_PLAIN_LINE_DB = 14.0
_SHAFT_HARMONICS = np.arange(1, 9)
_ENVELOPE_HARMONICS = np.arange(1, 5)
_MESH_HARMONICS = np.arange(1, 4)
# A mesh tone is a high harmonic, so it places the speed more finely than a shaft's own.
_MESH_WEIGHT = 2.0
# A parabola through three noisy bins places a peak about this well.
_PEAK_ACCURACY_BINS = 0.3
# The speed is sure when it leads by two plain lines over every rival this far from it.
_SURE_MARGIN_DB = 30.0
_RIVAL_DISTANCE = 0.012


class Speed(NamedTuple):
    shaft_hz: float
    certainty: float
    """0 where the signal says nothing about speed, 1 where several lines agree on it."""

    @property
    def locked(self) -> bool:
        return self.certainty > 0.3


def refine_speed(
    spectrum: Spectrum, envelopes: Envelopes, kinematics: Kinematics, stated_hz: float
) -> Speed:
    """The speed near `stated_hz` whose harmonics and mesh tones fall on the most peaks."""
    turns = stated_hz * spectrum.duration_s
    comb = _comb(kinematics, turns, spectrum.power.shape[1], envelopes.depth.shape[2])
    tones = spectrum.power_db.take(comb.tone_bins, axis=1)
    tones -= spectrum.floor_db.take(comb.floor_blocks, axis=1)
    swells = envelopes.over_floor_db[:, -1].take(comb.envelope_bins, axis=1)
    below, at, above = reduce(np.maximum, np.concatenate([tones, swells], axis=2))
    # A parabola places each peak between bins, which keeps near-by bearing lines from counting.
    peak_offsets = (above - below) / np.maximum(4 * at - 2 * (below + above), 1e-3)
    misses = (peak_offsets - comb.offsets) * comb.inverse_tolerances
    lines = np.minimum(np.maximum(at - _NOISE_DB, 0), _PLAIN_LINE_DB)
    scores = comb.weights @ (lines * np.maximum(1 - misses * misses, 0)) - comb.doubt
    winner = int(scores.argmax())
    best = float(scores[winner])
    scores[max(0, winner - comb.rival_steps) : winner + comb.rival_steps + 1] = -np.inf
    certainty = min(1.0, (best - float(scores.max())) / _SURE_MARGIN_DB)
    return Speed(stated_hz * float(comb.ratios[winner]), certainty)


class _Comb(NamedTuple):
    """Bins are (3 neighbours, lines, candidate speeds)."""

    ratios: Floats
    rival_steps: int
    tone_bins: Indices
    floor_blocks: Indices
    envelope_bins: Indices
    offsets: Floats
    inverse_tolerances: Floats
    weights: Floats
    doubt: Floats


@lru_cache(maxsize=256)
def _comb(kinematics: Kinematics, turns: float, tone_bins: int, envelope_bins: int) -> _Comb:
    shafts = list(kinematics.shaft_orders.values())
    weight_of = {shaft * n: 1.5 / n**0.4 for n in _SHAFT_HARMONICS[::-1] for shaft in shafts}
    weight_of |= {m.order * n: _MESH_WEIGHT for m in kinematics.meshes for n in _MESH_HARMONICS}
    top_order = (tone_bins - 2) / (turns * (1 + SPEED_TOLERANCE))
    orders = np.array([order for order in weight_of if order < top_order])
    swell_orders = np.unique(np.outer(shafts, _ENVELOPE_HARMONICS))
    steps = int(np.clip(2 * SPEED_TOLERANCE * orders.max(initial=0) * turns, 25, 150))
    ratios = 1 + np.linspace(-SPEED_TOLERANCE, SPEED_TOLERANCE, 2 * steps + 1)

    exact = np.outer(np.concatenate([orders, PADDING * swell_orders]), ratios) * turns
    nearest = np.rint(exact).astype(np.intp)
    accuracy = _PEAK_ACCURACY_BINS * np.repeat([1, PADDING], [len(orders), len(swell_orders)])
    # Speed wavers within a window, which smears high lines by about a thousandth.
    tolerances = np.maximum(accuracy, 0.001 * exact[:, steps])
    return _Comb(
        ratios.astype(np.float32),
        int(steps * _RIVAL_DISTANCE / SPEED_TOLERANCE),
        nearest[: len(orders)] + NEIGHBOURS,
        nearest[None, : len(orders)] // FLOOR_BINS,
        np.minimum(nearest[len(orders) :] + NEIGHBOURS, envelope_bins - 1),
        (exact - nearest).astype(np.float32),
        (1 / tolerances[:, None]).astype(np.float32),
        np.array([*(weight_of[order] for order in orders), *np.ones(len(swell_orders))], "f4"),
        (_NOISE_DB * ((ratios - 1) / SPEED_TOLERANCE) ** 2).astype(np.float32),
    )
