"""The lines that a machine is expected to make, and how well a speed fits them to the peaks."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.features.peaks import IN_ENVELOPE, Peaks, Values
from agent.features.speed import (
    FAINT_DB,
    PLAIN_DB,
    STATED_ERROR,
    Anchor,
    Speed,
)
from firmware_bridge.machine.kinematics import Kinematics

# How often each harmonic stands clear of the noise: of a shaft, of a mesh, and in the envelope.
_SHAFT_CHANCES = (0.75, 0.5, 0.35, 0.18, 0.15, 0.15, 0.1, 0.1)
_MESH_CHANCES = (0.75, 0.6, 0.4)
_SWELL_CHANCES = (0.3, 0.2, 0.12, 0.12, 0.08, 0.08, 0.05, 0.05)
_OWN_RATE_CHANCES = (0.5, 0.3, 0.15)
_IMPACT_CHANCES = (0.15, 0.5, 0.5, 0.4)
# The share of its worth that a shaft's harmonic has where the first line is missing.
_CREDIT_ALONE = 0.35
# Only lines as likely as this propose a speed.
_PROPOSING_CHANCE = 0.2
# A bearing's first line counts only if it is as deep as impacts make it.
_IMPACT_DEPTH = 0.3
_BESIDE_HARMONIC = 0.025


class _Family(NamedTuple):
    """Lines at the harmonics of one rate."""

    orders: list[float]
    chances: tuple[float, ...]
    drive: int
    offset: float = 0.0
    """IN_ENVELOPE for a family of the envelope."""
    slack: float = 0.0
    credit_alone: float = _CREDIT_ALONE

    @classmethod
    def of(cls, order: float, chances: tuple[float, ...], drive: int, *more: float) -> "_Family":
        return cls([order * (n + 1) for n in range(len(chances))], chances, drive, *more)


class Lines(NamedTuple):
    places: Values
    odds: Values
    slack: Values
    credits_alone: Values
    depths: Values
    """The least that each must have."""
    firsts: NDArray[np.intp]
    """(2, lines): the first line of each one's family, and for even ones the second."""
    kinds: Values
    """(lines, 4): 1 for those that keep exact time, that slip, that are first tones, and first."""
    proposing: Values

    @classmethod
    def of(cls, families: list[_Family]) -> "Lines":
        lines: list[tuple[float, float, float, float, int, int]] = []
        # A line that two families share counts once.
        seen = {round(math.log(f.orders[0]) + f.offset, 5) for f in families}
        for family in families:
            first = len(lines)
            for n, (order, chance) in enumerate(zip(family.orders, family.chances, strict=True)):
                place = math.log(order) + family.offset
                if n < 2 or (chance and round(place, 5) not in seen):
                    # A coupling or a flat side acts twice a turn, and gives only even harmonics.
                    second = first + (n % 2 and family.credit_alone > 0)
                    lines.append((place, chance, family.slack, family.credit_alone, first, second))
                    seen.add(round(place, 5))
        places, chances, slack, credits, firsts, seconds = map(np.array, zip(*lines, strict=True))
        is_first = firsts == np.arange(len(firsts))
        kinds = np.stack(
            [slack == 0, slack > 0, is_first & (places < IN_ENVELOPE / 2), is_first & (slack == 0)],
            axis=1,
        )
        proposing = places[is_first | ((chances >= _PROPOSING_CHANCE) & (credits > 0))]
        depths = _IMPACT_DEPTH * (is_first & (credits == 0))
        leaders = np.stack([firsts, seconds])
        return cls(
            places, chances / (1 - chances), slack, credits, depths, leaders, 1.0 * kinds, proposing
        )

    def proposals(self, peaks: Peaks, low: float, high: float, anchors: list[float]) -> Values:
        """The anchors, and then each speed within the range that a peak proposes."""
        speeds = peaks.places[:, None] - self.proposing
        return np.concatenate([anchors, speeds[(speeds > low) & (speeds < high)]])

    def gains(self, peaks: Peaks, speeds: Values) -> Values:
        """(speeds, lines): what each line adds to the score, over its being absent."""
        fit = peaks.fit(speeds[:, None] + self.places, self.slack)
        gains: Values = np.log1p(fit.odds * self.odds * (peaks.depths[fit.peaks] >= self.depths))
        # Among hundreds of speeds, one will fit a faint peak of noise.
        gains *= np.minimum((peaks.heights_db[fit.peaks] - FAINT_DB) / (PLAIN_DB - FAINT_DB), 1)
        # Any rate's harmonics fit those of a slower one in part, so they say little by themselves.
        gains *= np.maximum(np.minimum(gains[:, self.firsts].max(axis=1), 1), self.credits_alone)
        return gains

    def refined(self, peaks: Peaks, speed: float) -> tuple[Speed, NDArray[np.intp]]:
        """The mean of what the fitting lines say, and their peaks."""
        fit = peaks.fit(speed + self.places, self.slack)
        fits = fit.closeness > 0.1
        # A hum beside a shaft's harmonic would pull the speed towards itself.
        errors = (peaks.errors * (1 + 4 * peaks.is_mains))[fit.peaks] + self.slack
        weights = fits * fit.closeness / errors**2
        total = float(weights.sum()) + 1 / STATED_ERROR**2
        height_db = float(peaks.heights_db[fit.peaks] @ fits)
        taken = fit.peaks[fits & (self.slack == 0)]
        best, anchor = int((weights * (self.places < IN_ENVELOPE / 2)).argmax()), None
        if fits[best] and not self.slack[best]:
            anchor = Anchor(
                math.exp(self.places[best]),
                float(peaks.heights_db[fit.peaks[best]]),
                float(errors[best]),
            )
        shaft_hz = math.exp(speed + float(weights @ fit.misses) / total)
        return Speed(shaft_hz, 0.0, (1.0,), (total**-0.5,), height_db, anchor), taken


@lru_cache(maxsize=256)
def lines_of(kinematics: Kinematics) -> tuple[Lines, list[Lines], tuple[float, float]]:
    """For the first shaft, and for each other drive; and the highest tone and swell."""
    shafts = zip(kinematics.shaft_orders.values(), kinematics.shaft_drives.values(), strict=True)
    families = [_Family.of(order, _SHAFT_CHANCES, drive) for order, drive in dict.fromkeys(shafts)]
    families += [
        _Family.of(o, _SWELL_CHANCES, drive, IN_ENVELOPE) for o, drive in kinematics.turning
    ]
    races = [
        s.order for s in kinematics.signatures if s.part == "bearing" and s.order > s.shaft_order
    ]
    families = [_apart_from(races, family) for family in families]
    for mesh in kinematics.meshes:
        # A resonance may lift any harmonic of a mesh over the first.
        orders = [mesh.tone_order(n) or mesh.order for n in (1, 2, 3)]
        families.append(_Family(orders, _MESH_CHANCES, mesh.drive, credit_alone=0.7))
    for order, drive in (beat for beat in kinematics.pistons if beat not in kinematics.cranks):
        families.append(_Family.of(order, _OWN_RATE_CHANCES, drive))
        families.append(_Family.of(order, _MESH_CHANCES, drive, IN_ENVELOPE))
    for s in kinematics.signatures:
        if s.part == "shaft" and s.order != s.shaft_order:
            families.append(_Family.of(s.order, _OWN_RATE_CHANCES, s.drive))
        elif s.part == "bearing" and s.order > s.shaft_order and not s.is_variant:
            families.append(
                _Family.of(s.order, _IMPACT_CHANCES, s.drive, IN_ENVELOPE, s.slip / 2, 0)
            )
    by_drive = [[f for f in families if f.drive == n] for n in range(len(kinematics.drives))]
    # Shafts that slip say roughly how fast the first one turns, by their first lines alone.
    rough = [
        _Family(
            [f.orders[0] * math.sqrt(low * high)],
            f.chances[:1],
            0,
            f.offset,
            f.slack + (high - low) / 4,
        )
        for number, (low, high) in enumerate(kinematics.drives)
        for f in by_drive[number]
        if number and number in kinematics.shaft_drives.values()
    ]
    tone, swell = (
        max(f.orders[-1] for f in families if f.offset == kind) for kind in (0, IN_ENVELOPE)
    )
    return Lines.of(by_drive[0] + rough), list(map(Lines.of, by_drive[1:])), (tone, swell)


def _apart_from(rates: list[float], family: _Family) -> _Family:
    """Without the harmonics that a bearing's impacts could pass for, as 3.04 x does for 3 x."""
    multiples = [rate / family.orders[0] for rate in rates]
    taken = {round(m) for m in multiples if m > 2.5 and abs(m / round(m) - 1) < _BESIDE_HARMONIC}
    chances = (0 if any(n % m == 0 for m in taken) else p for n, p in enumerate(family.chances, 1))
    return family._replace(chances=tuple(chances))
