"""The plain lines of a window's spectrum and envelopes, and how well a set of rates fits them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.features.envelope import PADDING, Envelopes
from agent.features.spectrum import FLOOR_BINS, Spectrum
from firmware_bridge.samples import Floats

Values = NDArray[np.float64]

IN_ENVELOPE = 100.0
"""Added to the logarithm of an envelope line's rate, so that one sorted list holds both kinds."""

# Noise reaches this height about once in a window.
_PLAIN_DB = 9.7
_MOST_PEAKS = 100
# How far a steady line falls to its two neighbours together. A smeared one falls less.
_TONE_FALL_DB, _SWELL_FALL_DB = 10.0, 4.0
# Speed wavers within a window, and each line feels that a little differently.
_LEAST_ERROR = 0.0004
# A peak is no surprise where others about as high lie within a quarter of its frequency.
_NEIGHBOURHOOD, _AS_HIGH_DB = 0.25, 4.0
# A line at a multiple of the mains says as little as one in such a crowd.
_MAINS_CROWD = 15
_MAINS_HZ = np.array([[50.0], [60.0]])
_MAINS_ERROR, _HIGHEST_MAINS_HZ = 0.001, 750.0
_NEIGHBOURS = np.arange(-1, 2)[:, None]


class Peaks(NamedTuple):
    """In ascending order. There is always one, though nothing may fit it."""

    places: Values
    """The logarithm of each one's frequency in hertz."""
    errors: Values
    """The standard deviation of each place."""
    heights_db: Values
    rarities: Values
    """How far apart peaks like it lie around there, which is what makes a fit a surprise."""
    is_mains: NDArray[np.bool_]
    depths: Floats
    """Of a line in the envelope, as a share of its mean."""

    @classmethod
    def of(
        cls, spectrum: Spectrum, envelopes: Envelopes, top_tone_hz: float, top_swell_hz: float
    ) -> "Peaks":
        duration_s = spectrum.duration_s
        levels_db = spectrum.power_db[:, : int(top_tone_hz * duration_s) + 3]
        split = levels_db.shape[1]
        floors_db = spectrum.floor_db[:, : split // FLOOR_BINS + 1].repeat(FLOOR_BINS, axis=1)
        swells_db = envelopes.over_floor_db[..., : int(top_swell_hz * duration_s * PADDING) + 3]
        heights_db = np.concatenate(
            [(levels_db - floors_db[:, :split]).max(axis=0), swells_db.max(axis=(0, 1))]
        )
        is_plain = heights_db > _PLAIN_DB
        # The lowest bins hold the window's own shape.
        is_plain[:3] = is_plain[split - 1 : split + 3 * PADDING] = is_plain[-1] = False
        bins = np.flatnonzero(is_plain)
        below, at, above = heights_db[bins + _NEIGHBOURS]
        bins = bins[(at > below) & (at >= above)]
        if len(bins) > _MOST_PEAKS:
            # The low lines matter most, and strikes put hundreds of high ones beside them.
            worth_db = heights_db[bins] - 6 * np.log(bins - split * (bins > split))
            bins = np.sort(bins[np.argsort(worth_db)[-_MOST_PEAKS:]])
        if not len(bins):
            return cls(
                np.full(1, -IN_ENVELOPE),
                np.ones(1),
                np.zeros(1),
                np.ones(1),
                np.ones(1) < 0,
                np.zeros(1, np.float32),
            )
        return cls._at(
            heights_db[bins + _NEIGHBOURS].astype(np.float64), bins, split, duration_s, envelopes
        )

    @classmethod
    def _at(
        cls,
        around_db: Values,
        bins: NDArray[np.intp],
        split: int,
        duration_s: float,
        envelopes: Envelopes,
    ) -> "Peaks":
        below, at, above = around_db
        is_swell, falls_db = bins > split, 2 * at - below - above
        exact = bins + (above - below) / (2 * falls_db)
        exact = np.where(is_swell, (exact - split) / PADDING, exact)
        smear = np.maximum(np.where(is_swell, _SWELL_FALL_DB, _TONE_FALL_DB) / falls_db, 1)
        errors = smear * (0.03 + 0.6 * np.exp(at * -0.115)) / exact + _LEAST_ERROR
        hz = exact / duration_s
        places = np.log(hz) + IN_ENVELOPE * is_swell
        is_near = np.abs(places - places[:, None]) < _NEIGHBOURHOOD
        crowds = (is_near & (at > at[:, None] - _AS_HIGH_DB)).sum(axis=1)
        off_mains_hz = np.abs(hz - np.rint(hz / _MAINS_HZ) * _MAINS_HZ).min(axis=0)
        is_mains = (off_mains_hz < hz * (_MAINS_ERROR + errors)) & (hz < _HIGHEST_MAINS_HZ)
        rarities = 2 * _NEIGHBOURHOOD / (crowds + _MAINS_CROWD * is_mains)
        depths = envelopes.depth.take(bins - split, axis=2, mode="clip").max(axis=(0, 1))
        return cls(places, errors, at, rarities, is_mains, depths)

    def fit(self, places: Values, slack: Values) -> "Fit":
        """Of lines that are expected at `places`, (..., lines), give or take `slack`, (lines,)."""
        nearest = np.searchsorted((self.places[1:] + self.places[:-1]) / 2, places)
        errors = self.errors[nearest] + slack
        misses = self.places[nearest] - places
        closeness = np.exp(-0.5 * (misses / errors) ** 2)
        odds = closeness * self.rarities[nearest] / (errors * math.sqrt(2 * math.pi))
        return Fit(nearest, misses, closeness, odds)


class Fit(NamedTuple):
    """Each line's nearest peak."""

    peaks: NDArray[np.intp]
    misses: Values
    closeness: Values
    odds: Values
    """How much likelier that peak is if it is this line, than if it lies there by chance."""
