"""One strong tone that no fault accounts for, such as a journal bearing's whirl."""

import math
from collections.abc import Iterator

from agent.detectors.contract import Facts
from agent.features.spectrum import velocity_weights
from agent.messages.findings import Finding, ToneEvidence

# In a single tone, this is beyond long-term running for most classes of ISO 20816-3.
_STRONG_MM_S = 7.1
# A tone is placed to within half a bin, and the speed to within this share.
_SPEED_ERROR = 0.005


def find(facts: Facts) -> Iterator[Finding]:
    window = facts.window
    by_channel: list[float] = window.velocity_mm_s.tolist()
    if max(by_channel) < _STRONG_MM_S or facts.asset.zone_borders_mm_s:
        return
    # Pistons shake a sound machine at a rate of their own.
    if facts.kinematics.pistons or not (facts.is_steady and facts.has_known_unit):
        return
    channel, spectrum = by_channel.index(max(by_channel)), window.features.spectrum
    duration_s = spectrum.duration_s
    low, high = (max(2, round(hz * duration_s)) for hz in facts.asset.velocity_band_hz(window.rpm))
    squares = (spectrum.power[channel] * velocity_weights(duration_s, spectrum.power.shape[1]))[
        low:high
    ]
    line = int(squares.argmax())
    mm_s, tone_hz = math.sqrt(squares[max(0, line - 2) : line + 3].sum()), (low + line) / duration_s
    if _STRONG_MM_S <= mm_s <= 1.01 * by_channel[channel] and not _is_normal(facts, tone_hz):
        order = f" ({60 * tone_hz / window.rpm:.2f} x)" if window.rpm else ""
        summary = f"a tone of {mm_s:.1f} mm/s at {tone_hz:.1f} Hz{order} that no fault accounts for"
        evidence = ToneEvidence(summary=summary, frequency_hz=tone_hz, velocity_mm_s=mm_s)
        yield Finding(channel=channel, evidence=evidence)


def _is_normal(facts: Facts, tone_hz: float) -> bool:
    """Teeth, vanes and a coupling's jaws hum in sound machines, so only limits judge them."""
    window = facts.window
    if not window.rpm:
        return False
    shaft_hz = window.rpm / 60
    orders = [max(3, round(tone_hz / shaft_hz)), *(mesh.order for mesh in facts.kinematics.meshes)]
    slack_hz = 0.5 / window.block.duration_s + _SPEED_ERROR * tone_hz
    return any(abs(tone_hz - order * shaft_hz) < slack_hz for order in orders)
