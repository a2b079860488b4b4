"""Everything that is measured on one window, each part computed once."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from agent.features.envelope import Envelopes, band_hz_for
from agent.features.evidence import EvidenceRows, Gatherer, Search, fastest_fault_order
from agent.features.frames import Frames
from agent.features.gears import gear_indicators
from agent.features.levels import Levels
from agent.features.profile import Layout
from agent.features.sensed import Sensed
from agent.features.sensor_check import Problems, in_words
from agent.features.sound import Signal, Sound
from agent.features.spectrum import Spectrum
from agent.features.speed import LOCKED, SPEED_TOLERANCE, SURE, Expected, Speed
from agent.features.speed_search import find_speed
from agent.messages.asset import OverallLevels
from agent.settings import AssetSettings
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block, Floats


def signal_of(
    samples: Floats, sample_rate_hz: float, kinematics: Kinematics, top_hz: float
) -> Signal:
    """Of a machine whose first shaft turns at up to `top_hz`."""
    return Signal(samples, sample_rate_hz, band_hz_for(top_hz * fastest_fault_order(kinematics)))


class Features(NamedTuple):
    """What the networks are fed from. The trainer computes these too."""

    spectrum: Spectrum
    frames: Frames
    envelopes: Envelopes
    levels: Levels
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
        cls, samples: Floats, sample_rate_hz: float, kinematics: Kinematics, rpm: float | None
    ) -> "Features":
        """Of a window by itself, (channels, samples) in g. With no speed there is no evidence."""
        signal = signal_of(samples, sample_rate_hz, kinematics, (rpm or 0) / 60)
        return cls.alone(Sound.of(signal), kinematics, rpm)

    @classmethod
    def alone(cls, sound: Sound, kinematics: Kinematics, rpm: float | None) -> "Features":
        own = cls.heard(sound, kinematics, Expected(rpm / 60 if rpm else None, is_trusted=True))
        if own.speed is None:
            return own
        search = Search.within(kinematics, own.speed.shaft_hz * own.spectrum.duration_s)
        return own._replace(evidence=Gatherer().add(own.spectrum, own.envelopes, own.speed, search))

    @classmethod
    def heard(cls, sound: Sound, kinematics: Kinematics, expected: Expected) -> "Features":
        """All but the evidence."""
        spectrum, envelopes, top_hz = sound.spectrum, sound.envelopes, expected.top_hz
        speed = find_speed(spectrum, envelopes, kinematics, expected) if top_hz else None
        other, stated_hz = None, expected.stated_hz
        if speed and stated_hz and not is_same_speed(speed.shaft_hz, stated_hz):
            trusted = Expected(stated_hz, is_measured=expected.is_measured, is_trusted=True)
            other, speed = speed, find_speed(spectrum, envelopes, kinematics, trusted)
            if speed and speed.certainty > other.certainty:
                # It is still searched for faults, but overrules no speed that fits as plainly.
                other = other._replace(certainty=min(other.certainty, (LOCKED + SURE) / 2))
        return cls(*sound, 60 * top_hz or None, speed, (), other_speed=other)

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
    velocity_mm_s: Floats
    """Of each channel, in the asset's band."""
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
        sensed: Sensed,
        features: Features,
        asset: AssetSettings,
        kinematics: Kinematics,
        load_pct: float | None,
    ) -> "Window":
        other = features.other_speed
        speed = other if other and other.certainty >= SURE else features.speed
        heard_rpm = 60 * speed.shaft_hz if speed else None
        point = OperatingPoint(sensed.rpm or heard_rpm, load_pct)
        velocity_mm_s = features.spectrum.velocity_mm_s(*asset.velocity_band_hz(point.rpm))
        borders, layout = asset.zone_borders_mm_s, Layout.of(features.levels.edges_hz, kinematics)
        window = cls(
            sensed.block,
            features,
            velocity_mm_s,
            layout,
            layout.profile(features.levels, features.evidence),
            point,
            sensed.reported_rpm,
            heard_rpm,
            "ABCD"[bisect_right(borders, max(velocity_mm_s.tolist()))] if borders else None,
            sensed.dead,
            sensed.clipped,
        )
        return window.without(sensed.dead)

    @property
    def levels(self) -> Levels:
        return self.features.levels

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
        levels = self.levels
        rms_g, velocity_mm_s, kurtosis, crest = (
            [float(f"{value:.4g}") for value in by_channel.tolist()]
            for by_channel in (levels.rms_g, self.velocity_mm_s, levels.kurtosis, levels.crest)
        )
        features, gears = self.features, {}
        if features.speed and features.speed.certainty >= 1:
            gears = gear_indicators(features.spectrum, features.speed, self.layout.kinematics)
        return OverallLevels(
            rms_g=rms_g,
            velocity_mm_s=velocity_mm_s,
            kurtosis=kurtosis,
            crest=crest,
            zone=self.zone,
            gears=gears,
            indicators=self.layout.indicators(self.profile_db),
        )


def is_same_speed(rpm: float, other_rpm: float) -> bool:
    """To within what a motor's slip and a rounded figure explain."""
    return abs(rpm / other_rpm - 1) <= SPEED_TOLERANCE + 0.005
