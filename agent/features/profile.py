"""A window as one row of decibels for each channel, which is what a baseline learns.

A row holds the overall level, each band's noise floor, each band's level, and then each
component's own lines. What a window could not show is NaN.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from agent.features.evidence import EvidenceRows, in_evidence_order
from agent.features.levels import Levels
from agent.features.spectrum import TINY_POWER, averager, decibels
from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.samples import Floats

LEVEL = 0

# The first harmonics carry most of a train of impacts.
_IMPACT_HARMONICS = 3


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each value lies in a row."""

    edges_hz: tuple[float, ...]
    kinematics: Kinematics
    signatures: tuple[Signature, ...]
    floors: slice
    bands: slice
    impacts: slice
    """Heights in the envelope, over its floor. No change of gain moves these."""
    tones: slice
    """Velocities, in dB re 1 mm/s."""

    @staticmethod
    @lru_cache(maxsize=64)
    def of(edges_hz: tuple[float, ...], kinematics: Kinematics) -> "Layout":
        signatures, bands = in_evidence_order(kinematics.signatures), len(edges_hz) - 1
        lines = 1 + 2 * bands
        tones = lines + sum(signature.strikes for signature in signatures)
        places = (
            (1, 1 + bands),
            (1 + bands, lines),
            (lines, tones),
            (tones, lines + len(signatures)),
        )
        return Layout(edges_hz, kinematics, signatures, *(slice(*place) for place in places))

    def place_of(self, signature: Signature) -> int:
        return int(self.impacts.start) + self.signatures.index(signature)

    def profile(self, levels: Levels, evidence: tuple[EvidenceRows, ...]) -> Floats:
        profile_db = np.empty((len(levels.rms_g), self.tones.stop), np.float32)
        profile_db[:, LEVEL] = levels.typical_db
        profile_db[:, self.floors], profile_db[:, self.bands] = levels.floors_db, levels.bands_db
        lines_db = profile_db[:, self.impacts.start :]
        lines_db.fill(np.nan)
        for span in evidence:
            found_db = decibels(
                np.add.reduce(span.tones.squared_mm_s * span.tones.own, 2) + TINY_POWER
            )
            if span.impacts:
                heights_db = span.impacts.window_heights_db[..., :_IMPACT_HARMONICS]
                found_db[:, : heights_db.shape[1]] = heights_db @ averager(_IMPACT_HARMONICS)
            lines_db[:, span.search.places] = found_db
            if not span.speed.locked:
                lines_db[:, span.search.places_needing_lock] = np.nan
        return profile_db

    def indicators(self, profile_db: Floats) -> dict[str, dict[str, float]]:
        """By component, each fault's lines on the channel where they are strongest."""
        found: dict[str, dict[str, float]] = {}
        lines_db = np.fmax.reduce(profile_db[:, self.impacts.start :]).tolist()
        for signature, line_db in zip(self.signatures, lines_db, strict=True):
            if not math.isnan(line_db):
                name, value = (
                    (f"{signature.fault}_db", round(line_db, 1))
                    if signature.strikes
                    else (f"{signature.fault}_mm_s", float(f"{10 ** (line_db / 20):.3g}"))
                )
                own = found.setdefault(signature.component, {})
                own[name] = max(own.get(name, 0.0), value)
        return found

    def rises_db(self, departures_db: Floats) -> list[float]:
        """Per channel, the mean over the bands of each floor's rise, with falls counted as zero.

        Run-in lowers some bands and lifts a few, but a failure lifts nearly all. Floors, unlike
        levels, are not moved by a tone that a change of speed carries into another band.
        """
        floors_db = np.maximum(departures_db[:, self.floors], 0)
        rises_db: list[float] = floors_db.dot(averager(floors_db.shape[1])).tolist()
        return rises_db

    def by_band_db(self, departures_db: Floats) -> Floats:
        """Of one channel: each band's floor or its level, whichever has risen more.

        A fault may bring lines as well as noise, and lines lift no floor.
        """
        return np.maximum(departures_db[self.floors], departures_db[self.bands])

    def band_rise_db(self, by_band_db: Floats, band_hz: tuple[float, float]) -> float:
        """Of a rise for each band: the largest among those that reach into `band_hz`."""
        first, stop = (bisect_left(self.edges_hz, hz) for hz in band_hz)
        return float(max([0, *by_band_db[max(0, first - 1) : stop].tolist()]))

    def tone_rise_db(self, departures_db: Floats, component: str | None) -> float:
        """Of one channel: the largest rise among a component's tones."""
        pairs = zip(self.signatures, departures_db[self.impacts.start :].tolist(), strict=True)
        return max([0.0, *(db for s, db in pairs if s.component == component and not s.strikes)])
