"""Impacts that no declared part accounts for, as when the geometry is missing or wrong."""

from collections.abc import Iterator
from statistics import fmean

from agent.detectors.contract import Facts
from agent.features.envelope import PADDING
from agent.features.impact_lines import MAINS_RIPPLE_HZ
from agent.features.speed import Speed
from agent.features.strays import Impacts
from agent.messages.findings import Finding, RegularImpactsEvidence, SharpImpactsEvidence

# Sound gears and couplings rattle in time with their shafts. To count, such impacts must be sharp:
# over their first eight harmonics, as high and as deep as this.
_SHARP_DB, _SHARP_DEPTH = 15.0, 0.3
_SAME_BINS = 0.5
_MAINS_ERROR = 0.002
# In a shorter window, two stray knocks would pass for impacts throughout.
_SHORTEST_S = 0.5


def find(facts: Facts) -> Iterator[Finding]:
    window = facts.window
    if window.block.is_stroke:  # a stroke is one impact by its nature
        return
    spans = window.features.other_evidence or window.features.evidence
    for span in spans if facts.knows_speed else ():
        for impacts in span.regular():
            # A speed that the signal suggests may be the wrong one, so the stated one counts too.
            speeds = [span.speed, *filter(None, [window.features.speed])]
            if all(_is_stray(facts, speed, span.duration_s, impacts) for speed in speeds):
                yield _regular(impacts, span.speed.shaft_hz)
                return
    by_channel: list[float] = window.levels.kurtosis.tolist()
    kurtosis, is_long = max(by_channel), window.block.duration_s >= _SHORTEST_S
    if is_long and kurtosis >= facts.asset.limits.warning_kurtosis and not _may_be_normal(facts):
        summary = f"sharp impacts throughout: kurtosis is {kurtosis:.0f}, where noise gives 3"
        evidence = SharpImpactsEvidence(summary=summary, kurtosis=kurtosis)
        yield Finding(
            channel=by_channel.index(kurtosis), confidence=1 - 3 / kurtosis, evidence=evidence
        )


def _is_stray(facts: Facts, speed: Speed, duration_s: float, impacts: Impacts) -> bool:
    rate_hz, bin_hz = impacts.rate_hz, 1 / duration_s
    if _is_mains(rate_hz, bin_hz):
        return False
    in_time = any(
        _is_multiple(rate_hz, beat_hz, _SAME_BINS * bin_hz + 2 * speed.errors[drive] * rate_hz)
        for order, drive in facts.kinematics.turning
        if (beat_hz := order * speed.shaft_hz * speed.ratios[drive]) > 4 * bin_hz
    )
    is_sharp = fmean(impacts.heights_db) >= _SHARP_DB and fmean(impacts.depths) >= _SHARP_DEPTH
    return is_sharp or not in_time


def _may_be_normal(facts: Facts) -> bool:
    """Pistons strike, and so does a rectifier."""
    if facts.kinematics.pistons:
        return True
    features = facts.window.features
    deepest = features.envelopes.depth.max(axis=(0, 1))[2 * PADDING :].argmax() + 2 * PADDING
    bin_hz = 1 / features.spectrum.duration_s
    return _is_mains(int(deepest) * bin_hz / PADDING, bin_hz)


def _is_mains(rate_hz: float, bin_hz: float) -> bool:
    slack_hz = _SAME_BINS * bin_hz + _MAINS_ERROR * rate_hz
    return any(_is_multiple(rate_hz, ripple_hz, slack_hz) for ripple_hz in MAINS_RIPPLE_HZ)


def _is_multiple(rate_hz: float, beat_hz: float, slack_hz: float) -> bool:
    return abs(rate_hz - max(1, round(rate_hz / beat_hz)) * beat_hz) < slack_hz


def _regular(impacts: Impacts, shaft_hz: float) -> Finding:
    rate_hz, height_db = impacts.rate_hz, impacts.heights_db[0]
    evidence = RegularImpactsEvidence(
        summary=f"impacts at {rate_hz:.1f} Hz ({rate_hz / shaft_hz:.2f} x), "
        f"{height_db:.0f} dB over the floor, that no declared part accounts for",
        frequency_hz=rate_hz,
        order=rate_hz / shaft_hz,
        over_floor_db=height_db,
        band_hz=impacts.band_hz,
    )
    confidence = 1 - 10 ** (-height_db / 20)
    return Finding(channel=impacts.channel, confidence=confidence, evidence=evidence)
