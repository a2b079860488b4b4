"""Finding a machine's speed from the lines that turn with it.

Each peak, taken as each of the machine's lines, proposes a speed. A speed's score is the logarithm
of the odds that all the lines fit as they do, less what it costs to depart from the expected one.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.features.envelope import Envelopes
from agent.features.peaks import IN_ENVELOPE, Peaks, Values
from agent.features.spectrum import Spectrum
from firmware_bridge.machine.kinematics import Kinematics

SPEED_TOLERANCE = 0.035
"""A motor's slip takes it up to about 3 % from the speed on its plate."""
STATED_ERROR = 0.015
SURE = 0.6
"""The certainty from which the signal overrules a stated speed."""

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
# A stated speed is often a tenth off, as a plate's or a synchronous one is. It is seldom further
# off, and a neighbour or an undeclared shaft has lines too, so that takes much more evidence.
_NEAR, _NEAR_COST, _FAR_COST = 0.125, 2.0, 5.0
# A first tone that fits the stated speed speaks strongly against any other.
_LEADING_WEIGHT = 4.0
# The search stops short of twice the speed, which a machine with only even harmonics would fit.
_FAR_BELOW, _FAR_ABOVE = 0.8, 0.55
# A bearing's first line counts only if it is as deep as impacts make it.
_IMPACT_DEPTH = 0.3
# The last window's speed is a little likelier still than the stated one.
_LAST_BONUS = 1.5
# A speed is sure when it leads every rival this far from it by about two plain lines.
_SURE_MARGIN, _RIVAL_DISTANCE = 8.0, 0.025
_LOCKED = 0.3
_FAINT_DB, _PLAIN_DB = 8.0, 14.0
# From window to window, a steady machine's speed moves by about this share.
_STEADY_DRIFT = 0.0005
_MAINS_ERROR = 0.0007
_BESIDE_HARMONIC = 0.025


class Speed(NamedTuple):
    shaft_hz: float
    certainty: float
    """0 where the signal says nothing about speed, 1 where several lines agree on it."""
    ratios: tuple[float, ...] = (1.0,)
    """For each drive, its speed over what its orders give."""
    errors: tuple[float, ...] = (STATED_ERROR,)
    """For each drive, the standard deviation of its speed as a share of it."""
    height_db: float = 0.0
    """Of all the lines that fit, together."""

    @property
    def locked(self) -> bool:
        return self.certainty > _LOCKED

    @property
    def is_sure(self) -> bool:
        """Whether this very window shows it well enough to overrule what else is known."""
        return self.certainty >= SURE and self.height_db > _PLAIN_DB


class Expected(NamedTuple):
    """What is known of the speed before the signal is heard."""

    stated_hz: float | None = None
    range_hz: tuple[float, float] | None = None
    last: Speed | None = None
    is_measured: bool = False
    """Whether a tachometer gives the stated speed."""
    is_trusted: bool = False
    """Whether to look only within the tolerance of the stated speed."""

    @property
    def top_hz(self) -> float:
        return self.stated_hz or (self.range_hz[1] if self.range_hz else 0.0)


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


class _Lines(NamedTuple):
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
    def of(cls, families: list[_Family]) -> "_Lines":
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
        gains *= np.minimum((peaks.heights_db[fit.peaks] - _FAINT_DB) / (_PLAIN_DB - _FAINT_DB), 1)
        # Any rate's harmonics fit those of a slower one in part, so they say little by themselves.
        gains *= np.maximum(np.minimum(gains[:, self.firsts].max(axis=1), 1), self.credits_alone)
        return gains

    def refined(self, peaks: Peaks, speed: float) -> tuple[float, float, float, NDArray[np.intp]]:
        """The mean of what the fitting lines say, its error, their height, and their peaks."""
        fit = peaks.fit(speed + self.places, self.slack)
        fits = fit.closeness > 0.1
        # A hum beside a shaft's harmonic would pull the speed towards itself.
        errors = (peaks.errors * (1 + 4 * peaks.is_mains))[fit.peaks] + self.slack
        weights = fits * fit.closeness / errors**2
        total = float(weights.sum()) + 1 / STATED_ERROR**2
        height_db = float(peaks.heights_db[fit.peaks] @ fits)
        taken = fit.peaks[fits & (self.slack == 0)]
        return speed + float(weights @ fit.misses) / total, total**-0.5, height_db, taken


def find_speed(
    spectrum: Spectrum, envelopes: Envelopes, kinematics: Kinematics, expected: Expected
) -> Speed | None:
    """None where no speed is stated, and the signal shows none within the range."""
    lines, others, top_orders = _lines_of(kinematics)
    reach_hz = expected.top_hz * math.exp(_FAR_ABOVE if expected.stated_hz else _NEAR)
    peaks = Peaks.of(spectrum, envelopes, top_orders[0] * reach_hz, top_orders[1] * reach_hz)
    place, certainty = _likeliest(lines, peaks, expected)
    place, error, height_db, taken = lines.refined(peaks, place)
    heard = Speed(math.exp(place), certainty, (1.0,), (error,), height_db)
    speed = _weighed(heard, expected)
    if speed is None or not others:
        return speed
    peaks.rarities[taken] = 0
    found = [_drive(n, own, peaks, speed, kinematics) for n, own in enumerate(others, start=1)]
    ratios, errors = zip(*found, strict=True)
    return speed._replace(ratios=(1.0, *ratios), errors=(*speed.errors, *errors))


def _likeliest(lines: _Lines, peaks: Peaks, expected: Expected) -> tuple[float, float]:
    """The logarithm of the speed, and how certain it is."""
    stated = math.log(expected.top_hz)
    last = math.log(expected.last.shaft_hz) if expected.last else stated
    if expected.is_trusted:
        low, high = stated - SPEED_TOLERANCE, stated + SPEED_TOLERANCE
        return _best(lines, peaks, expected, low, high, [stated, last])
    if expected.stated_hz:
        low, high = stated - _FAR_BELOW, stated + _FAR_ABOVE
    else:
        assert expected.range_hz
        low, high = math.log(expected.range_hz[0]) - SPEED_TOLERANCE, stated + SPEED_TOLERANCE
    if expected.last and expected.last.certainty >= 1:
        # Looking near the last speed is far cheaper, and enough while the lines are still there.
        near = _best(lines, peaks, expected, last - _NEAR, last + _NEAR, [stated, last])
        if near[1] >= 1:
            return near
    return _best(lines, peaks, expected, low, high, [stated, last])


def _best(
    lines: _Lines, peaks: Peaks, expected: Expected, low: float, high: float, anchors: list[float]
) -> tuple[float, float]:
    speeds = lines.proposals(peaks, low, high, anchors)
    rigid, rolling, leading, firsts = (lines.gains(peaks, speeds) @ lines.kinds).T
    scores = rigid + rolling
    costs = np.zeros(len(speeds))
    if expected.stated_hz:
        distances = np.abs(speeds - anchors[0])
        is_near = distances < _NEAR
        far_cost = np.where(
            leading > 2,
            _FAR_COST + _LEADING_WEIGHT * float(leading[is_near].max()),
            np.inf,
        )
        costs = np.where(
            is_near, np.minimum((distances / SPEED_TOLERANCE) ** 2, _NEAR_COST), far_cost
        )
    if expected.last:
        distances = np.abs(speeds - anchors[1])
        own_costs = np.minimum((distances / SPEED_TOLERANCE) ** 2, _NEAR_COST) - _LAST_BONUS
        costs = np.where(distances < _NEAR, np.minimum(costs, own_costs), costs)
    scores -= costs
    winner = int(scores.argmax())
    rivals = scores[np.abs(speeds - speeds[winner]) > _RIVAL_DISTANCE]
    # A bearing's lines tell the speed only to within their slip, so they make nothing certain.
    margin = min(float(scores[winner] - rivals.max(initial=0)), float(rigid[winner]))
    # A ramp smears the lines into rivals, but they still show that the speed has moved on.
    if expected.last and abs(speeds[winner] - anchors[1]) < _NEAR and rigid[winner] >= _SURE_MARGIN:
        margin = max(margin, _SURE_MARGIN / 2)
    certainty = min(1.0, max(0.0, margin) / _SURE_MARGIN)
    is_moved = np.abs(speeds[winner] - np.array(anchors)).min() > SPEED_TOLERANCE
    is_plain = certainty > _LOCKED and firsts[winner] > 2
    # Leaving the expected speed takes a shaft's first line, or a bearing's plain impacts.
    if expected.stated_hz and is_moved and not (is_plain or rolling[winner] > _SURE_MARGIN / 2):
        return anchors[1], 0.0
    return float(speeds[winner]), certainty


def _weighed(heard: Speed, expected: Expected) -> Speed | None:
    """What was heard, together with what was known before."""
    stated_hz, last = expected.stated_hz, expected.last
    if expected.is_measured and stated_hz and abs(heard.shaft_hz / stated_hz - 1) < _RIVAL_DISTANCE:
        return heard._replace(shaft_hz=stated_hz, certainty=1.0, errors=(_STEADY_DRIFT,))
    if heard.locked:
        if last is None:
            return heard
        before, now = last.errors[0] ** 2 + _STEADY_DRIFT**2, heard.errors[0] ** 2
        step = heard.shaft_hz / last.shaft_hz - 1
        if step**2 > 4 * (before + now):
            return heard
        share = before / (before + now)
        shaft_hz = last.shaft_hz * (1 + share * step)
        return heard._replace(shaft_hz=shaft_hz, errors=(math.sqrt(share * now),))
    if last and abs(heard.shaft_hz / last.shaft_hz - 1) < _RIVAL_DISTANCE:
        # A faint line comes and goes, so the last speed holds for some windows, ever less surely.
        errors = (last.errors[0] + 0.1 * STATED_ERROR,)
        return Speed(last.shaft_hz, 0.85 * last.certainty, (1.0,), errors, heard.height_db)
    if not stated_hz:
        return None
    is_off = abs(heard.shaft_hz / stated_hz - 1) > SPEED_TOLERANCE
    return heard._replace(shaft_hz=heard.shaft_hz if is_off else stated_hz, errors=(STATED_ERROR,))


def _drive(
    number: int, lines: _Lines, peaks: Peaks, speed: Speed, kinematics: Kinematics
) -> tuple[float, float]:
    """The ratio and the error of parts that slip against the first shaft."""
    drive, first, error = kinematics.drives[number], math.log(speed.shaft_hz), speed.errors[0]
    low, high = first + math.log(drive.low) - 2 * error, first + math.log(drive.high) + 2 * error
    supplied = (s for s in kinematics.signatures if s.fault == "electrical" and s.drive == number)
    if kinematics.line_hz and (motor := next(supplied, None)):
        # A motor that turns just under its synchronous speed is on the mains.
        ratio = 2 * kinematics.line_hz / (motor.order * speed.shaft_hz)
        if low - _MAINS_ERROR < first + math.log(ratio) < high:
            return ratio, _MAINS_ERROR
    speeds = lines.proposals(peaks, low, high, [(low + high) / 2])
    scores = lines.gains(peaks, speeds).sum(axis=1)
    if scores.max() < 1:
        return math.exp(speeds[0] - first), (high - low) / 4
    place, error, *_ = lines.refined(peaks, float(speeds[scores.argmax()]))
    return math.exp(place - first), error


@lru_cache(maxsize=256)
def _lines_of(kinematics: Kinematics) -> tuple[_Lines, list[_Lines], tuple[float, float]]:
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
    return _Lines.of(by_drive[0] + rough), list(map(_Lines.of, by_drive[1:])), (tone, swell)


def _apart_from(rates: list[float], family: _Family) -> _Family:
    """Without the harmonics that a bearing's impacts could pass for, as 3.04 x does for 3 x."""
    multiples = [rate / family.orders[0] for rate in rates]
    taken = {round(m) for m in multiples if m > 2.5 and abs(m / round(m) - 1) < _BESIDE_HARMONIC}
    chances = (0 if any(n % m == 0 for m in taken) else p for n, p in enumerate(family.chances, 1))
    return family._replace(chances=tuple(chances))
