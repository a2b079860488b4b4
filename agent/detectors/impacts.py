"""Impacts that no declared part accounts for, as when the geometry is missing or wrong."""

from collections.abc import Iterator

from agent.detectors.contract import Facts
from agent.features.envelope import PADDING
from agent.features.window import Features
from agent.messages.findings import Finding, RegularImpactsEvidence, SharpImpactsEvidence
from firmware_bridge.machine.kinematics import Kinematics

# Every bearing's race frequencies lie between these orders of its shaft.
_BEARING_ORDERS = (2.3, 20.0)
# A smooth swell has one line, but impacts have harmonics. Noise reaches 10 dB only here and there.
_PLAIN_HARMONICS_DB = (16.0, 11.0, 7.0)
# Passing balls modulate a sound machine's noise by up to about a quarter.
_PLAIN_DEPTH = 0.3
# Magnetic forces pulse at twice the frequency of the mains.
_MAINS_RIPPLE_HZ = (100.0, 120.0)
# The error of a speed that the signal confirms, and of one that is only stated.
_LOCKED_SPEED_ERROR, _STATED_SPEED_ERROR = 0.003, 0.02
# In a shorter window, two stray knocks would pass for impacts throughout.
_SHORTEST_S = 0.5


def find(facts: Facts) -> Iterator[Finding]:
    if facts.window.block.is_stroke:  # a stroke is one impact by its nature
        return
    by_channel: list[float] = facts.window.levels.kurtosis.tolist()
    kurtosis, is_long = max(by_channel), facts.window.block.duration_s >= _SHORTEST_S
    if regular := facts.knows_speed and _regular_impacts(facts.window.features, facts.kinematics):
        yield regular
    elif is_long and kurtosis >= facts.asset.limits.warning_kurtosis:
        summary = f"sharp impacts throughout: kurtosis is {kurtosis:.0f}, where noise gives 3"
        evidence = SharpImpactsEvidence(summary=summary, kurtosis=kurtosis)
        yield Finding(
            channel=by_channel.index(kurtosis), confidence=1 - 3 / kurtosis, evidence=evidence
        )


def _regular_impacts(features: Features, kinematics: Kinematics) -> Finding | None:
    """A deep envelope line with harmonics that keeps time with no shaft and not with the mains."""
    if features.speed is None or features.evidence is None:
        return None
    shaft_hz, envelopes = features.speed.shaft_hz, features.envelopes
    bins_per_hz = PADDING * features.spectrum.duration_s
    first = round(_BEARING_ORDERS[0] * kinematics.slowest_order * shaft_hz * bins_per_hz)
    depths = envelopes.depth[..., first : round(_BEARING_ORDERS[1] * shaft_hz * bins_per_hz)]
    if not depths.size or depths.flat[deepest := int(depths.argmax())] < _PLAIN_DEPTH:
        return None
    row, offset = divmod(deepest, depths.shape[2])
    channel, band = divmod(row, depths.shape[1])
    line, heights = first + offset, envelopes.over_floor_db[channel, band]
    heights_db: list[float] = []
    for n, needed_db in enumerate(_PLAIN_HARMONICS_DB, start=1):
        heights_db.append(max([0, *heights[n * line - n : n * line + n + 1].tolist()]))
        if heights_db[-1] < needed_db:
            return None
    line_hz, height_db = line / bins_per_hz, heights_db[0]
    speed_error = _LOCKED_SPEED_ERROR if features.speed.locked else _STATED_SPEED_ERROR
    slack_hz = PADDING / bins_per_hz + speed_error * line_hz
    beats_hz = (*(order * shaft_hz for order in kinematics.turning_orders), *_MAINS_RIPPLE_HZ)
    if any(abs(line_hz - round(line_hz / beat_hz) * beat_hz) < slack_hz for beat_hz in beats_hz):
        return None
    evidence = RegularImpactsEvidence(
        summary=f"impacts at {line_hz:.1f} Hz ({line_hz / shaft_hz:.2f} x), "
        f"{height_db:.0f} dB over the floor, that no declared part accounts for",
        frequency_hz=line_hz,
        order=line_hz / shaft_hz,
        over_floor_db=height_db,
        band_hz=envelopes.bands_hz[band],
    )
    return Finding(channel=channel, confidence=1 - 10 ** (-height_db / 20), evidence=evidence)
