"""The site head's input: how this machine sounds at any gain, or the curves of its stroke."""

from functools import lru_cache

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from agent.features.envelope import PADDING
from agent.features.frames import GAF_POINTS, STATISTICS
from agent.features.spectrum import averager, decibels
from agent.features.window import Features
from firmware_bridge.samples import Floats
from firmware_bridge.settings import Settings

STEP_WIDTH = len(STATISTICS) + GAF_POINTS**2

# Above this share of the rate, anti-alias filters shape the spectrum more than machines do.
_USABLE_SHARE_OF_RATE = 0.4
_LOWEST_RATE_SHARE = 0.88
_RANGE_DB = 50.0
_FAINT_DEPTH = np.float32(0.01)
_NOMINAL_SHAFT_HZ = 30.0

_ACTIVE_SHARE = 0.05
_FAINT_LEVEL = 0.05
_FAINT_STEP = 0.01
_DB_PER_ASINH = 8.7
_HIGHEST_LEVEL = 4.5
_LEVEL_WIDTH = 0.2
_PLATEAU_SHARE = 0.04
_CENTRE_DB = 15.0


class StrokeScale(Settings):
    usual_peaks: tuple[PositiveFloat, ...]
    span_s: PositiveFloat


class SiteLayout(Settings):
    """Per channel: band means, band floors, envelope order cells, then `steps` of frames."""

    sample_rate_hz: PositiveFloat
    channels: PositiveInt
    uses_speed: bool
    bands: PositiveInt = 96
    order_cells: PositiveInt = 128
    highest_order: PositiveFloat = 16.0
    steps: PositiveInt = 4
    strokes: StrokeScale | None = None
    """If set, the curves of a stroke stand where a vibration's spectra and orders would."""

    @property
    def channel_width(self) -> int:
        return 2 * self.bands + 2 * self.order_cells + self.steps * STEP_WIDTH

    @property
    def lowest_sample_rate_hz(self) -> float:
        return _LOWEST_RATE_SHARE * self.sample_rate_hz

    @property
    def edges_hz(self) -> tuple[float, ...]:
        return _edges_hz(_USABLE_SHARE_OF_RATE * self.sample_rate_hz, self.bands)

    def vector(self, features: Features) -> Floats:
        """Return (channels, channel_width)."""
        # Resampling a stroke's steps would make them ring, and its curves need no common rate.
        features = features if self.strokes else features.resampled(self.sample_rate_hz)
        frames = features.frames
        shares = _pooling(frames.outline.shape[1], self.steps)
        fields = frames.gramian_fields(shares).reshape(len(frames.rms_g), self.steps, -1)
        steps = np.concatenate([shares @ np.arcsinh(frames.statistics), fields], axis=2)
        return np.concatenate([*self._curves(features), steps.reshape(len(steps), -1)], axis=1)

    def _curves(self, features: Features) -> list[Floats]:
        spectrum = features.spectrum
        if scale := self.strokes:
            samples, points = spectrum.centred + spectrum.mean, (self.bands, self.order_cells)
            return [
                stroke_curves(
                    samples, spectrum.sample_rate_hz, scale.usual_peaks, scale.span_s, points
                )
            ]
        means, floors_db = spectrum.band_densities(self.edges_hz)
        spectra = np.concatenate([decibels(means), floors_db], axis=1)
        spectra -= floors_db.dot(averager(self.bands))[:, None]
        return [np.minimum(np.maximum(spectra, -_RANGE_DB), _RANGE_DB), self._order_cells(features)]

    def _order_cells(self, features: Features) -> Floats:
        """Per stretch of shaft orders: the highest line of any band, then the deepest of all."""
        speed = features.speed if self.uses_speed else None
        shaft_hz = speed.shaft_hz if speed else _NOMINAL_SHAFT_HZ
        heights = features.envelopes.over_floor_db
        cell_bins = shaft_hz * features.spectrum.duration_s * PADDING
        cell_bins *= self.highest_order / self.order_cells
        # Half a cell's offset puts whole orders in the middle of a cell, not on its edge.
        edges = (np.arange(0.5, self.order_cells + 1) * cell_bins).astype(np.intp)
        np.minimum(edges, heights.shape[2] - 1, out=edges)
        reach = slice(edges[-1] + 1)
        highest = np.maximum.reduceat(heights[..., reach].max(axis=1), edges, axis=1)
        deepest = np.maximum.reduceat(features.envelopes.depth[:, -1, reach], edges, axis=1)
        return np.concatenate([highest[:, :-1], 2 * decibels(deepest[:, :-1] + _FAINT_DEPTH)], 1)


@lru_cache(maxsize=8)
def _edges_hz(bandwidth_hz: float, bands: int) -> tuple[float, ...]:
    return tuple((bandwidth_hz * np.linspace(0.02, 1, bands + 1) ** 1.4).tolist())


@lru_cache(maxsize=32)
def _pooling(frames: int, steps: int) -> Floats:
    """(steps, frames): each step's share of each frame."""
    shares = np.repeat(np.eye(steps), frames, axis=1).reshape(steps, frames, steps).sum(axis=2)
    return np.asarray(shares / frames, np.float32)


def stroke_curves(
    samples: Floats,
    sample_rate_hz: float,
    usual_peaks: tuple[float, ...],
    span_s: float,
    points: tuple[int, int],
) -> Floats:
    """Per channel and in about decibels, joined: four curves, two of each length in `points`.

    They are the stroke stretched to a fixed length, the levels that it dwells at, the stroke on a
    fixed time axis of `span_s`, and its steps from sample to sample in order of size.
    """
    relative = samples / np.array(usual_peaks, np.float32)[:, None]
    # How much rest a trigger or a logger leaves around the stroke says nothing about it.
    active = np.flatnonzero((np.abs(relative) > _ACTIVE_SHARE).any(axis=0))
    stroke = relative[:, active[0] : active[-1] + 1] if len(active) > 1 else relative
    levels = np.arcsinh(stroke / _FAINT_LEVEL)
    steps = np.arcsinh(np.abs(np.diff(stroke, axis=1)) / _FAINT_STEP)
    last = stroke.shape[1] - 1
    curves = [
        _sampled(levels, np.linspace(0, last, points[0])),
        _dwelling(levels, points[0]),
        _sampled(levels, np.linspace(0, span_s * sample_rate_hz, points[1])),
        # The few largest steps, such as a dip's, get most of the points.
        _sampled(np.sort(steps, axis=1), (last - 1) * (1 - np.linspace(0.9, 0, points[1]) ** 3)),
    ]
    return np.concatenate(curves, axis=1, dtype=np.float32) * _DB_PER_ASINH - _CENTRE_DB


def _dwelling(levels: Floats, points: int) -> Floats:
    """High at the level of each plateau, almost whatever its length."""
    offsets = (np.abs(levels)[..., None] - np.linspace(0, _HIGHEST_LEVEL, points)) / _LEVEL_WIDTH
    shares = np.exp(-0.5 * offsets**2).mean(axis=1)
    return np.asarray(_HIGHEST_LEVEL * shares**2 / (shares**2 + _PLATEAU_SHARE**2))


def _sampled(rows: Floats, positions: np.ndarray) -> Floats:
    return np.array([np.interp(positions, range(len(row)), row, right=0) for row in rows])
