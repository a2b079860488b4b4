"""Everything that is measured on one window, each part computed once."""

from dataclasses import dataclass, replace

from agent.features.envelope import Envelopes
from agent.features.evidence import Evidence, fastest_fault_order, gather_evidence
from agent.features.frames import FRAME_SAMPLES, Frames
from agent.features.spectrum import Spectrum, quick_length
from agent.features.speed import Speed, refine_speed
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Floats


@dataclass(frozen=True)
class Features:
    spectrum: Spectrum
    frames: Frames
    envelopes: Envelopes
    stated_rpm: float | None
    speed: Speed | None
    evidence: Evidence | None
    is_stroke: bool

    @classmethod
    def of(
        cls,
        samples: Floats,
        sample_rate_hz: float,
        kinematics: Kinematics,
        rpm: float | None,
        triggered: bool = False,
    ) -> "Features":
        """`samples` is (channels, samples) in g. With no speed there is no evidence."""
        spectrum = Spectrum.of(samples[:, : quick_length(samples.shape[1])], sample_rate_hz)
        frames = Frames.of(spectrum.centred)
        # A slow sensor's short recording is a stroke too.
        is_stroke = triggered or samples.shape[1] < FRAME_SAMPLES
        if not rpm:
            return cls(spectrum, frames, Envelopes.of(spectrum), rpm, None, None, is_stroke)
        # A measured speed wavers; three digits let windows share their search tables.
        stated_hz = float(f"{rpm / 60:.3g}")
        envelopes = Envelopes.of(spectrum, stated_hz * fastest_fault_order(kinematics))
        speed = refine_speed(spectrum, envelopes, kinematics, stated_hz)
        if not speed.locked:
            speed = Speed(rpm / 60, speed.certainty)
        evidence = gather_evidence(spectrum, envelopes, kinematics, stated_hz, speed)
        return cls(spectrum, frames, envelopes, rpm, speed, evidence, is_stroke)

    def resampled(self, sample_rate_hz: float) -> "Features":
        """The same window as a sensor at another rate would have given it."""
        spectrum = self.spectrum.resampled(sample_rate_hz)
        if spectrum is self.spectrum:
            return self
        frames, envelopes = Frames.of(spectrum.centred), Envelopes.of(spectrum)
        return replace(self, spectrum=spectrum, frames=frames, envelopes=envelopes)
