"""Statistics and Gramian angular fields of a window's overlapping frames."""

from typing import NamedTuple

import numpy as np

from agent.features.spectrum import averager
from firmware_bridge.samples import Floats

FRAME_SAMPLES = 1024
HOP_SAMPLES = FRAME_SAMPLES // 2
GAF_POINTS = 16
STATISTICS = ("rms", "skewness", "kurtosis", "crest", "shape")

_POINTS_PER_HOP = GAF_POINTS // 2
_TINY = 1e-12


class Frames(NamedTuple):
    rms_g: Floats
    """Of the whole window, (channels,)."""
    statistics: Floats
    """(channels, frames, STATISTICS), about the window's mean; `rms` is relative to `rms_g`."""
    outline: Floats
    """Mean rectified level at GAF_POINTS moments of each frame, (channels, frames, GAF_POINTS)."""

    @classmethod
    def of(cls, centred: Floats) -> "Frames":
        """A window shorter than a frame is one frame."""
        channels, count = centred.shape
        hop = min(HOP_SAMPLES, count // GAF_POINTS * _POINTS_PER_HOP)
        rms_g = np.sqrt(_dots(centred, centred) / count)
        hops = centred[:, : count // hop * hop] * (1 / (rms_g[:, None] + _TINY))
        hops = hops.reshape(channels, -1, hop)
        squared = hops * hops
        # Each sample lies in two frames, so average each hop once and join neighbours.
        sums = np.array([_dots(hops, hops), _dots(squared, hops), _dots(squared, squared)])
        variance, third, fourth = (sums[..., :-1] + sums[..., 1:]) / (2 * hop)
        variance += _TINY
        rectified = np.abs(hops, out=squared)
        peaks = np.maximum.reduce(rectified, 2)
        points = rectified.reshape(-1, hop // _POINTS_PER_HOP).dot(averager(hop // _POINTS_PER_HOP))
        points = points.reshape(channels, -1, _POINTS_PER_HOP)
        outline = np.concatenate([points[:, :-1], points[:, 1:]], axis=2)
        mean_level = outline @ averager(GAF_POINTS)

        statistics = np.empty((*variance.shape, len(STATISTICS)), np.float32)
        rms = statistics[..., 0] = np.sqrt(variance)
        statistics[..., 1] = third / (variance * rms)
        statistics[..., 2] = fourth / (variance * variance)
        statistics[..., 3] = np.maximum(peaks[:, :-1], peaks[:, 1:]) / rms
        statistics[..., 4] = rms / np.maximum(mean_level, _TINY**0.5)
        return cls(rms_g, statistics, outline)

    def gramian_fields(self, shares: Floats) -> Floats:
        """The frames' fields cos(phi_i + phi_j), mixed by `shares`, which is (steps, frames).

        The result is (channels, steps, points, points). Averaging raw vibration down to an image
        would erase it, so it is the outline that is imaged.
        """
        ranked = np.sort(self.outline, axis=2)
        low, high = ranked[..., :1], ranked[..., -1:]
        cosines = (self.outline - low) * (2 / (high - low + _TINY)) - 1
        # A field is cc' - ss', so a mixture of fields is one product of matrices.
        both = np.concatenate([cosines, np.sqrt(np.abs(1 - cosines * cosines))], axis=1)[:, None]
        signed_shares = np.concatenate([shares, -shares], axis=1)[..., None]
        fields: Floats = (both * signed_shares).swapaxes(2, 3) @ both
        return fields


def _dots(rows: Floats, others: Floats) -> Floats:
    """Along the last axis."""
    return np.asarray(rows[..., None, :] @ others[..., None])[..., 0, 0]
