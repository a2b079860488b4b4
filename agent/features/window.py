"""Everything that is measured on one window, each part computed once."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from agent.features.envelope import Envelopes
from agent.features.evidence import EvidenceRows, fastest_fault_order, gather_evidence
from agent.features.frames import Frames
from agent.features.levels import Levels, OperatingPoint, operating_point
from agent.features.sensor_check import Extremes
from agent.features.spectrum import Spectrum, quick_length
from agent.features.speed import Speed, refine_speed
from agent.features.tachometer import Pulses, gear_indicators
from agent.messages.asset import OverallLevels
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block, Floats

# Noise keeps a band within about 1 dB of its floor, so a band this far over it holds a tone.
_TONAL_DB = 4.0


class Features(NamedTuple):
    """What the networks are fed from. The trainer computes these too."""

    spectrum: Spectrum
    frames: Frames
    envelopes: Envelopes
    stated_rpm: float | None
    speed: Speed | None
    evidence: EvidenceRows | None
    is_stroke: bool

    @classmethod
    def of(
        cls,
        samples: Floats,
        sample_rate_hz: float,
        kinematics: Kinematics,
        rpm: float | None,
        is_stroke: bool = False,
    ) -> "Features":
        """`samples` is (channels, samples) in g. With no speed there is no evidence."""
        spectrum = Spectrum.of(samples[:, : quick_length(samples.shape[1])], sample_rate_hz)
        frames = Frames.of(spectrum.centred)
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
        return self._replace(spectrum=spectrum, frames=frames, envelopes=envelopes)


class Window(NamedTuple):
    """A stretch of one asset's signal, and all that can be measured on it with no model."""

    block: Block
    features: Features
    levels: Levels
    point: OperatingPoint
    rpm: float | None
    """Unlike the point's speed, this is refined from the signal where that is sure."""
    is_turning: bool
    """Whether the signal itself shows a shaft turning."""
    zone: str | None
    gears: dict[str, dict[str, float]]
    dead_sensor: str | None
    clipping: str | None

    @classmethod
    def of(
        cls,
        block: Block,
        asset: AssetSettings,
        kinematics: Kinematics,
        rpm: float | None,
        load_pct: float | None,
    ) -> "Window":
        """Raises InputError where the stream does not suit the asset."""
        rate_hz, gears = block.sample_rate_hz, {}
        samples, pulses = _split_off_tachometer(block.samples, asset)
        extremes = Extremes(samples, rate_hz)
        if garbled := extremes.garbled():
            samples = np.zeros_like(samples)
        if asset.tachometer:
            rpm = 60 * pulses.rate_hz(rate_hz) / asset.tachometer.pulses_per_turn if pulses else 0.0
            if pulses and pulses.unbroken:
                samples = pulses.order_tracked(samples)
                gears = gear_indicators(samples, 60 * rate_hz / rpm, kinematics)
        features = Features.of(samples, rate_hz, kinematics, rpm, block.is_stroke)
        levels = Levels.of(features.spectrum, features.frames, asset.velocity_band_hz(rpm))
        speed, borders = features.speed, asset.zone_borders_mm_s
        is_tonal = speed.locked if speed else (levels.bands_db - levels.floors_db).max() > _TONAL_DB
        # A stroke may rest at one value or be flat.
        unchecked = garbled or block.is_stroke
        return cls(
            block,
            features,
            levels,
            operating_point(rate_hz, len(samples), len(levels.edges_hz) - 1, rpm, load_pct),
            60 * speed.shaft_hz if speed and not asset.tachometer else rpm,
            bool(pulses or is_tonal),
            "ABCD"[bisect_right(borders, max(levels.velocity_mm_s.tolist()))] if borders else None,
            gears,
            garbled if unchecked else extremes.dead(),
            None if unchecked else extremes.clipped(),
        )

    @property
    def sensor_problem(self) -> str | None:
        return self.dead_sensor or self.clipping

    def overall_levels(self) -> OverallLevels:
        four_digits = {
            name: [float(f"{value:.4g}") for value in getattr(self.levels, name).tolist()]
            for name in ("rms_g", "velocity_mm_s", "kurtosis", "crest")
        }
        return OverallLevels(zone=self.zone, gears=self.gears, **four_digits)


def _split_off_tachometer(samples: Floats, asset: AssetSettings) -> tuple[Floats, Pulses | None]:
    if asset.tachometer is None:
        return samples, None
    channel = asset.tachometer.channel
    if len(samples) <= max(channel, 1):
        raise InputError(
            f"the tachometer is on channel {channel}, beside at least one of vibration, but the "
            f"source has {len(samples)} channel(s), counted from 0"
        )
    return np.delete(samples, channel, axis=0), Pulses.find(samples[channel])
