"""What one window shows by itself, with no memory of those before it."""

from dataclasses import dataclass

import numpy as np

from agent.features.tachometer import Pulses, gear_indicators
from agent.features.window import Features
from agent.findings import Finding
from agent.models.site_head import Opinion
from agent.monitoring import iso
from agent.monitoring.baseline import Observation
from agent.monitoring.impact_rules import graded, unexplained_impacts
from agent.monitoring.levels import Levels
from agent.monitoring.regime import OperatingPoint
from agent.monitoring.sensor_check import Extremes
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block, Floats

_TONAL_DB = 4.0


@dataclass(frozen=True)
class Measurement:
    """All that needs no model."""

    window: Block
    features: Features
    observation: Observation
    gears: dict[str, dict[str, float]]
    dead_sensor: str | None
    clipping: str | None


@dataclass(frozen=True)
class Reading:
    start_s: float
    duration_s: float
    rpm: float | None
    """Refined from the signal where that is sure."""
    observation: Observation
    opinion: Opinion
    findings: list[Finding]
    resolves_faults: bool
    zone: str | None
    gears: dict[str, dict[str, float]]
    dead_sensor: str | None
    clipping: str | None

    @property
    def sensor_problem(self) -> str | None:
        return self.dead_sensor or self.clipping


def measure(
    window: Block,
    asset: AssetSettings,
    kinematics: Kinematics,
    rpm: float | None,
    load_pct: float | None,
) -> Measurement:
    """Raises InputError where the stream does not suit the asset."""
    rate_hz = window.sample_rate_hz
    samples, pulses = _split_off_tachometer(window.samples, asset)
    extremes = Extremes(samples, rate_hz)
    garbled = extremes.garbled()
    if garbled:
        samples = np.zeros_like(samples)
    gears = {}
    if asset.tachometer:
        rpm = 60 * pulses.rate_hz(rate_hz) / asset.tachometer.pulses_per_turn if pulses else 0.0
        if pulses and pulses.unbroken:
            samples = pulses.order_tracked(samples)
            gears = gear_indicators(samples, 60 * rate_hz / rpm, kinematics)
    features = Features.of(samples, rate_hz, kinematics, rpm, asset.trigger is not None)
    levels = Levels.of(features, iso.velocity_band_hz(asset, rpm))
    point = OperatingPoint(rate_hz, len(samples), len(levels.edges_hz) - 1, rpm, load_pct)
    turning = pulses is not None or _shows_rotation(features, levels)
    # A stroke may rest at one value or be flat.
    unchecked = garbled or features.is_stroke
    dead, clipped = (None, None) if unchecked else (extremes.dead(), extremes.clipped())
    observation = Observation.of(point, levels, turning)
    return Measurement(window, features, observation, gears, garbled or dead, clipped)


def interpret(
    measurement: Measurement,
    opinion: Opinion,
    trained: bool,
    asset: AssetSettings,
    kinematics: Kinematics,
) -> Reading:
    features, seen = measurement.features, measurement.observation
    levels, rpm = seen.levels, seen.point.rpm
    findings = [graded(finding, levels, asset.limits) for finding in opinion.findings]
    # A site head that knows this sound has had the last word on it, and a stroke is one impact.
    if not (findings or (trained and opinion.familiar) or features.is_stroke):
        findings = unexplained_impacts(features, levels, kinematics, asset.limits)
    zone = iso.zone(asset, levels)
    return Reading(
        measurement.window.start_s,
        measurement.window.duration_s,
        60 * features.speed.shaft_hz if features.speed and not asset.tachometer else rpm,
        seen,
        opinion,
        findings + iso.zone_findings(asset, levels, zone, rpm),
        features.evidence is not None,
        zone,
        measurement.gears,
        measurement.dead_sensor,
        measurement.clipping,
    )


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


def _shows_rotation(features: Features, levels: Levels) -> bool:
    if features.speed:
        return features.speed.locked
    return bool((levels.bands_db - levels.floors_db).max() > _TONAL_DB)
