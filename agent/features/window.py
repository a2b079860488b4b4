"""Everything that is measured on one window, each part computed once."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from agent.features.envelope import Envelopes
from agent.features.evidence import EvidenceRows, fastest_fault_order, gather_evidence
from agent.features.frames import Frames
from agent.features.levels import Levels
from agent.features.profile import Layout
from agent.features.sensor_check import Extremes, Problems, in_words
from agent.features.spectrum import Spectrum, quick_length
from agent.features.speed import Speed, refine_speed
from agent.features.tachometer import Pulses, gear_indicators
from agent.messages.asset import OverallLevels
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block, Floats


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


class OperatingPoint(NamedTuple):
    rpm: float | None
    load_pct: float | None


class Window(NamedTuple):
    """A stretch of one asset's signal, and all that can be measured on it with no model."""

    block: Block
    features: Features
    levels: Levels
    layout: Layout
    profile_db: Floats
    point: OperatingPoint
    """What it was measured at."""
    reported_rpm: float | None
    """What the config, the feed or the tachometer said, which may not have been believed."""
    rpm: float | None
    """The point's speed, refined from the signal where that is sure."""
    zone: str | None
    gears: dict[str, dict[str, float]]
    dead: Problems
    clipped: Problems

    @classmethod
    def of(
        cls,
        block: Block,
        asset: AssetSettings,
        kinematics: Kinematics,
        point: OperatingPoint,
        reported_rpm: float | None,
    ) -> "Window":
        """Raises InputError where the stream does not suit the asset."""
        rate_hz, rpm, gears = block.sample_rate_hz, point.rpm, {}
        samples, pulses = _split_off_tachometer(block.samples, asset)
        extremes = Extremes(samples, rate_hz)
        # A stroke may rest at one value or be flat.
        dead = extremes.garbled() if block.is_stroke else extremes.stuck() | extremes.garbled()
        if dead:
            samples = samples.copy()
            samples[list(dead)] = 0
        if asset.tachometer and pulses:
            rpm = reported_rpm = 60 * pulses.rate_hz(rate_hz) / asset.tachometer.pulses_per_turn
            if pulses.unbroken:
                samples = pulses.order_tracked(samples)
                gears = gear_indicators(samples, 60 * rate_hz / rpm, kinematics)
        elif asset.tachometer:
            reported_rpm = 0.0
        features = Features.of(samples, rate_hz, kinematics, rpm, block.is_stroke)
        levels = Levels.of(features.spectrum, features.frames, asset.velocity_band_hz(rpm))
        speed, borders, layout = (
            features.speed,
            asset.zone_borders_mm_s,
            Layout.of(levels.edges_hz, kinematics),
        )
        window = cls(
            block,
            features,
            levels,
            layout,
            layout.profile(levels, features.evidence, bool(pulses or (speed and speed.locked))),
            OperatingPoint(rpm, point.load_pct),
            reported_rpm,
            60 * speed.shaft_hz if speed and not pulses else rpm,
            "ABCD"[bisect_right(borders, max(levels.velocity_mm_s.tolist()))] if borders else None,
            gears,
            dead,
            {} if block.is_stroke else extremes.clipped(dead),
        )
        return window.without(dead)

    def without(self, dead: Problems, lines: bool = False) -> "Window":
        """With these channels, or the components' lines, left out of the profile."""
        if not (dead or lines):
            return self
        profile_db = self.profile_db.copy()
        profile_db[list(dead)] = np.nan
        if lines:
            profile_db[:, self.layout.impacts.start :] = np.nan
        return self._replace(profile_db=profile_db)

    @property
    def is_in_g(self) -> bool:
        """Whether the samples are known to be an acceleration in g."""
        return self.block.scale is not None and not self.block.is_stroke

    @property
    def sensor_problem(self) -> str | None:
        return in_words(self.dead | self.clipped)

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
