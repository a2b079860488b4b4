"""Everything that is measured on one window, each part computed once."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agent.features.envelope import Envelopes
from agent.features.evidence import EvidenceRows, Search, fastest_fault_order, gather_evidence
from agent.features.frames import Frames
from agent.features.gears import gear_indicators
from agent.features.levels import Levels
from agent.features.profile import Layout
from agent.features.sensor_check import Extremes, Problems, in_words
from agent.features.spectrum import Spectrum, quick_length
from agent.features.speed import LOCKED, SPEED_TOLERANCE, SURE, Expected, Speed
from agent.features.speed_search import find_speed
from agent.features.tachometer import Pulses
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
    evidence: tuple[EvidenceRows, ...]
    """Of this window, and of the latest longer spans, which slow parts need."""
    is_stroke: bool = False
    other_speed: Speed | None = None
    """One that fits the signal better than the stated speed. It may be an undeclared shaft's."""
    other_evidence: tuple[EvidenceRows, ...] = ()

    @property
    def spans(self) -> tuple[EvidenceRows, ...]:
        """Where to look for faults: at both speeds, unless the other one is beyond doubt."""
        if self.other_speed is None:
            return self.evidence
        return self.other_evidence + (() if self.other_speed.certainty >= 1 else self.evidence)

    @classmethod
    def of(
        cls,
        samples: Floats,
        sample_rate_hz: float,
        kinematics: Kinematics,
        rpm: float | None,
        is_stroke: bool = False,
    ) -> "Features":
        """Of a window by itself, (channels, samples) in g. With no speed there is no evidence."""
        own = cls.heard(
            samples,
            sample_rate_hz,
            kinematics,
            Expected(rpm / 60 if rpm else None, is_trusted=True),
        )
        if own.speed is None:
            return own._replace(is_stroke=is_stroke)
        search = Search.within(kinematics, own.speed.shaft_hz * own.spectrum.duration_s)
        evidence = gather_evidence(own.spectrum, own.envelopes, own.speed, search, None)
        return own._replace(evidence=evidence, is_stroke=is_stroke)

    @classmethod
    def heard(
        cls, samples: Floats, sample_rate_hz: float, kinematics: Kinematics, expected: Expected
    ) -> "Features":
        """All but the evidence."""
        spectrum = Spectrum.of(samples[:, : quick_length(samples.shape[1])], sample_rate_hz)
        top_hz = expected.top_hz
        envelopes = Envelopes.of(spectrum, top_hz * fastest_fault_order(kinematics))
        speed = find_speed(spectrum, envelopes, kinematics, expected) if top_hz else None
        other, stated_hz = None, expected.stated_hz
        if speed and stated_hz and not is_same_speed(speed.shaft_hz, stated_hz):
            trusted = Expected(stated_hz, is_measured=expected.is_measured, is_trusted=True)
            other, speed = speed, find_speed(spectrum, envelopes, kinematics, trusted)
            if speed and speed.certainty > other.certainty:
                # It is still searched for faults, but overrules no speed that fits as plainly.
                other = other._replace(certainty=min(other.certainty, (LOCKED + SURE) / 2))
        frames, stated_rpm = Frames.of(spectrum.centred), 60 * top_hz or None
        return cls(spectrum, frames, envelopes, stated_rpm, speed, (), other_speed=other)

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
    """The point's speed, refined or corrected from the signal where that is sure."""
    zone: str | None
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
        features_of: Callable[[Block, float | None, bool], Features],
    ) -> "Window":
        """Raises InputError where the stream does not suit the asset."""
        rate_hz, rpm = block.sample_rate_hz, point.rpm
        samples, pulses = _split_off_tachometer(block.samples, asset)
        extremes = Extremes(samples, rate_hz)
        # A stroke may rest at one value or be flat.
        dead = extremes.garbled() if block.is_stroke else extremes.stuck() | extremes.garbled()
        if dead:
            samples = samples.copy()
            samples[list(dead)] = 0
        if asset.tachometer and pulses:
            rpm = reported_rpm = 60 * pulses.rate_hz(rate_hz) / asset.tachometer.pulses_per_turn
            samples = pulses.order_tracked(samples)
        elif asset.tachometer:
            reported_rpm = 0.0
        own = block if samples is block.samples else replace(block, samples=samples)
        features = features_of(own, rpm, bool(pulses and pulses.unbroken))
        other = features.other_speed
        speed = other if other and other.certainty >= SURE else features.speed
        heard_rpm = 60 * speed.shaft_hz if speed else None
        rpm = rpm or heard_rpm
        levels = Levels.of(features.spectrum, features.frames, asset.velocity_band_hz(rpm))
        borders, layout = asset.zone_borders_mm_s, Layout.of(levels.edges_hz, kinematics)
        window = cls(
            block,
            features,
            levels,
            layout,
            layout.profile(levels, features.evidence),
            OperatingPoint(rpm, point.load_pct),
            reported_rpm,
            heard_rpm,
            "ABCD"[bisect_right(borders, max(levels.velocity_mm_s.tolist()))] if borders else None,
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
        features, gears = self.features, {}
        if features.speed and features.speed.certainty >= 1:
            gears = gear_indicators(features.spectrum, features.speed, self.layout.kinematics)
        indicators = self.layout.indicators(self.profile_db)
        return OverallLevels(zone=self.zone, gears=gears, indicators=indicators, **four_digits)


def is_same_speed(rpm: float, other_rpm: float) -> bool:
    """To within what a motor's slip and a rounded figure explain."""
    return abs(rpm / other_rpm - 1) <= SPEED_TOLERANCE + 0.005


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
