"""A window's samples made fit to measure: without the tachometer, dead channels or a ramp."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agent.features.sensor_check import Extremes, Problems
from agent.features.tachometer import Pulses
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block, Floats


class Sensed(NamedTuple):
    block: Block
    """As it came."""
    vibration: Block
    rpm: float | None
    """The speed to measure it at."""
    reported_rpm: float | None
    is_tracked: bool
    """Whether a tachometer has evened its speed."""
    dead: Problems
    clipped: Problems

    @classmethod
    def of(
        cls, block: Block, asset: AssetSettings, rpm: float | None, reported_rpm: float | None
    ) -> "Sensed":
        """Raises InputError where the stream does not suit the asset."""
        samples, pulses = _split_off_tachometer(block.samples, asset)
        extremes = Extremes(samples, block.sample_rate_hz)
        # A stroke may rest at one value or be flat.
        dead = extremes.garbled() if block.is_stroke else extremes.stuck() | extremes.garbled()
        clipped = {} if block.is_stroke else extremes.clipped(dead)
        if dead:
            samples = samples.copy()
            samples[list(dead)] = 0
        if asset.tachometer and pulses:
            pulses_hz = pulses.rate_hz(block.sample_rate_hz)
            rpm = reported_rpm = 60 * pulses_hz / asset.tachometer.pulses_per_turn
            samples = pulses.order_tracked(samples)
        elif asset.tachometer:
            reported_rpm = 0.0
        own = block if samples is block.samples else replace(block, samples=samples)
        return cls(block, own, rpm, reported_rpm, bool(pulses and pulses.unbroken), dead, clipped)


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
