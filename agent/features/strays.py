"""Regular impacts at whatever rate they come, with no need of the geometry or the speed."""

from typing import NamedTuple

import numpy as np

from agent.features.envelope import PADDING, Envelopes
from agent.features.spectrum import NEIGHBOURS
from firmware_bridge.samples import Floats

# Passing balls modulate a sound machine's noise by up to about a quarter.
_PLAIN_DEPTH = 0.3
# A smooth swell has one line, but impacts have harmonics. Noise reaches 10 dB only here and there.
_PLAIN_HARMONICS_DB = (16.0, 11.0, 7.0)
_HARMONICS = 8
# With fewer strikes in a span, their lines merge with its own shape.
_FEWEST_STRIKES = 5
_MOST_FAMILIES = 4


class Impacts(NamedTuple):
    channel: int
    band_hz: tuple[int, int]
    rate_hz: float
    heights_db: list[float]
    depths: list[float]
    """Of each harmonic, as a share of the mean envelope."""


def regular_impacts(envelopes: Envelopes, heights_db: Floats, duration_s: float) -> list[Impacts]:
    """The deepest lines that have harmonics, without those that are another's harmonics."""
    first = _FEWEST_STRIKES * PADDING
    if envelopes.deepest.max() < _PLAIN_DEPTH:
        return []
    deepest = envelopes.depth[..., first:].max(axis=2)
    channel, band = divmod(int(deepest.argmax()), deepest.shape[1])
    depths, heights = envelopes.depth[channel, band], heights_db[channel, band]
    lines = np.flatnonzero((depths >= _PLAIN_DEPTH) & (heights >= _PLAIN_HARMONICS_DB[0]))
    found: list[Impacts] = []
    rates: list[float] = []
    for line in lines[(lines >= first) & (lines < len(depths) - 1)].tolist():
        below, at, above = np.log(depths[line - 1 : line + 2]).tolist()
        if at <= below or at < above:
            continue
        rate = line + (above - below) / (4 * at - 2 * (below + above))
        if any(abs(rate - round(rate / r) * r) < 1 + 0.003 * rate for r in rates):
            continue
        bins = np.rint(np.arange(1, _HARMONICS + 1) * rate).astype(np.intp) + NEIGHBOURS[:, 0]
        own_db, own = (
            values.take(bins, mode="clip").max(axis=0).tolist() for values in (heights, depths)
        )
        if all(db >= least for db, least in zip(own_db, _PLAIN_HARMONICS_DB, strict=False)):
            rates.append(rate)
            rate_hz = rate / (PADDING * duration_s)
            found.append(Impacts(channel, envelopes.bands_hz[band], rate_hz, own_db, own))
        if len(found) == _MOST_FAMILIES:
            break
    return found
