"""Finding a machine's speed from the lines that turn with it.

Each peak, taken as each of the machine's lines, proposes a speed. A speed's score is the logarithm
of the odds that all the lines fit as they do, less what it costs to depart from the expected one.
"""

import math

import numpy as np

from agent.features.envelope import Envelopes
from agent.features.peaks import Peaks
from agent.features.spectrum import FLOOR_BINS, Spectrum, hann_offset
from agent.features.speed import (
    FAINT_DB,
    LOCKED,
    SPEED_TOLERANCE,
    STATED_ERROR,
    SURE,
    Expected,
    Speed,
)
from agent.features.speed_lines import Lines, lines_of
from firmware_bridge.machine.kinematics import Kinematics

# A stated speed is often a tenth off, as a plate's or a synchronous one is. It is seldom further
# off, and a neighbour or an undeclared shaft has lines too, so that takes much more evidence.
_NEAR, _NEAR_COST, _FAR_COST = 0.125, 2.0, 5.0
# A first tone that fits the stated speed speaks strongly against any other.
_LEADING_WEIGHT = 4.0
# The search stops short of twice the speed, which a machine with only even harmonics would fit.
_FAR_BELOW, _FAR_ABOVE = 0.8, 0.55
# The last window's speed is a little likelier still than the stated one.
_LAST_BONUS = 1.5
# A speed is sure when it leads every rival this far from it by about two plain lines.
_SURE_MARGIN, _RIVAL_DISTANCE = 8.0, 0.025
# From window to window, a steady machine's speed moves by about this share.
_STEADY_DRIFT = 0.0005
_MAINS_ERROR = 0.0007
_MOST_UNSEARCHED_WINDOWS, _LARGEST_ANCHOR_ERROR = 5, 0.002


def find_speed(
    spectrum: Spectrum, envelopes: Envelopes, kinematics: Kinematics, expected: Expected
) -> Speed | None:
    """None where no speed is stated, and the signal shows none within the range."""
    if expected.last and not expected.is_trusted and (same := _unmoved(spectrum, expected.last)):
        return same
    lines, others, top_orders = lines_of(kinematics)
    reach_hz = expected.top_hz * math.exp(_FAR_ABOVE if expected.stated_hz else _NEAR)
    peaks = Peaks.of(spectrum, envelopes, top_orders[0] * reach_hz, top_orders[1] * reach_hz)
    place, certainty = _likeliest(lines, peaks, expected)
    heard, taken = lines.refined(peaks, place)
    speed = _weighed(heard._replace(certainty=certainty), expected)
    if speed is None or not others:
        return speed
    peaks.rarities[taken] = 0
    found = [_drive(n, own, peaks, speed, kinematics) for n, own in enumerate(others, start=1)]
    ratios, errors = zip(*found, strict=True)
    return speed._replace(ratios=(1.0, *ratios), errors=(*speed.errors, *errors))


def _unmoved(spectrum: Spectrum, last: Speed) -> Speed | None:
    """The last speed, if its anchor is just where it was. That costs far less than the search."""
    anchor = last.anchor
    if anchor is None or last.certainty < SURE or anchor.windows >= _MOST_UNSEARCHED_WINDOWS:
        return None
    exact = anchor.order * last.shaft_hz * spectrum.duration_s
    if not 1 < (middle := round(exact)) < spectrum.power.shape[1] - 1:
        return None
    around = spectrum.power[:, middle - 1 : middle + 2].tolist()
    for powers, floor_db in zip(
        around, spectrum.floor_db[:, middle // FLOOR_BINS].tolist(), strict=True
    ):
        peak = middle + hann_offset(*map(math.sqrt, powers))
        is_plain = 10 * math.log10(powers[1]) - floor_db > max(FAINT_DB, anchor.height_db - 6)
        if is_plain and abs(peak / exact - 1) < 2 * min(anchor.error, _LARGEST_ANCHOR_ERROR):
            return last._replace(anchor=anchor._replace(windows=anchor.windows + 1))
    return None


def _likeliest(lines: Lines, peaks: Peaks, expected: Expected) -> tuple[float, float]:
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
    lines: Lines, peaks: Peaks, expected: Expected, low: float, high: float, anchors: list[float]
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
    is_plain = certainty > LOCKED and firsts[winner] > 2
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
    number: int, lines: Lines, peaks: Peaks, speed: Speed, kinematics: Kinematics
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
    own, _ = lines.refined(peaks, float(speeds[scores.argmax()]))
    return own.shaft_hz / speed.shaft_hz, own.errors[0]
