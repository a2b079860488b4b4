"""Impacts that no declared part accounts for, and how severe a named fault is."""

import numpy as np

from agent.features.envelope import PADDING
from agent.features.window import Features
from agent.findings import UNKNOWN, Finding
from agent.monitoring.levels import Levels
from agent.settings import Limits
from firmware_bridge.machine.kinematics import Kinematics

# Every bearing's race frequencies lie between these orders of its shaft.
_BEARING_ORDERS = (2.3, 20.0)
_PLAIN_HARMONICS_DB = (16.0, 11.0, 7.0)
_PLAIN_DEPTH = 0.3
_MAINS_RIPPLE_HZ = (50.0, 60.0)


def graded(finding: Finding, levels: Levels, limits: Limits) -> Finding:
    if finding.evidence["kind"] == "envelope":
        kurtosis = float(levels.kurtosis[finding.channel])
        evidence = finding.evidence | {"kurtosis": kurtosis}
        return finding._replace(evidence=evidence, severe=kurtosis >= limits.alarm_kurtosis)
    severe = finding.evidence.get("velocity_mm_s", 0.0) >= limits.alarm_tone_mm_s
    return finding._replace(severe=severe and finding.fault != "gear_wear")


def unexplained_impacts(
    features: Features, levels: Levels, kinematics: Kinematics, limits: Limits
) -> list[Finding]:
    """For a window with no named fault: the geometry may be missing, or wrong."""
    if periodic := _periodic_impacts(features, kinematics):
        return [periodic]
    channel = int(levels.kurtosis.argmax())
    kurtosis = float(levels.kurtosis[channel])
    if kurtosis < limits.warning_kurtosis:
        return []
    evidence = {
        "kind": "impacts",
        "kurtosis": kurtosis,
        "summary": f"sharp impacts throughout: kurtosis is {kurtosis:.0f}, where noise gives 3",
    }
    return [Finding(UNKNOWN, None, channel, 1 - 3 / kurtosis, evidence)]


def _periodic_impacts(features: Features, kinematics: Kinematics) -> Finding | None:
    """A deep envelope line with harmonics that keeps time with no shaft and not with the mains."""
    if features.speed is None or features.evidence is None:
        return None
    shaft_hz, envelopes = features.speed.shaft_hz, features.envelopes
    bins_per_hz = PADDING * features.spectrum.duration_s
    first = round(_BEARING_ORDERS[0] * kinematics.slowest_order * shaft_hz * bins_per_hz)
    depths = envelopes.depth[..., first : round(_BEARING_ORDERS[1] * shaft_hz * bins_per_hz)]
    if not depths.size or depths.max() < _PLAIN_DEPTH:
        return None
    channel, band, offset = (int(n) for n in np.unravel_index(depths.argmax(), depths.shape))
    line, heights = first + offset, envelopes.over_floor_db[channel, band]
    heights_db = [float(heights[n * line - n : n * line + n + 1].max(initial=0)) for n in (1, 2, 3)]
    line_hz = line / bins_per_hz
    slack_hz = PADDING / bins_per_hz + (0.003 if features.speed.locked else 0.02) * line_hz
    beats_hz = [order * shaft_hz for order in kinematics.turning_orders]
    if any(
        found < needed for found, needed in zip(heights_db, _PLAIN_HARMONICS_DB, strict=True)
    ) or any(
        abs(line_hz - round(line_hz / beat_hz) * beat_hz) < slack_hz
        for beat_hz in (*beats_hz, *(2 * mains_hz for mains_hz in _MAINS_RIPPLE_HZ))
    ):
        return None
    evidence = {
        "kind": "impacts",
        "frequency_hz": line_hz,
        "order": line_hz / shaft_hz,
        "over_floor_db": heights_db[0],
        "band_hz": list(envelopes.bands_hz[band]),
        "summary": f"impacts at {line_hz:.1f} Hz ({line_hz / shaft_hz:.2f} x), "
        f"{heights_db[0]:.0f} dB over the floor, that no declared part accounts for",
    }
    return Finding(UNKNOWN, None, channel, 1 - 10 ** (-heights_db[0] / 20), evidence)
