"""Evidence in shaft orders: a row of numbers for each fault that each component could have.

A row means the same on any machine, at any speed and sample rate, which is why a network that
learned from simulated rows can judge real ones.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from agent.features.envelope import PADDING, Envelopes
from agent.features.spectrum import (
    FLOOR_BINS,
    NEIGHBOURS,
    Indices,
    Spectrum,
    decibels,
    velocity_weights,
)
from agent.features.speed import SPEED_TOLERANCE, Speed
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.samples import Floats

# With fewer turns, a bearing's lines cannot be told from the shaft's harmonics beside them.
FEWEST_TURNS = 7.0
HARMONICS = 8
# Slip smears the higher harmonics, so only the first ones place a fault's rate.
_FITTED_HARMONICS = 4

# Envelope lines, as multiples of the fault's own rate and of its sideband rate. High multiples
# tell a strike from a swell, and fractions tell a fault from a harmonic of something slower.
_ENVELOPE_LINES = np.array(
    [(n, 0) for n in (*range(1, HARMONICS + 1), 11, 13, 17)]
    + [(1, -1), (1, 1), (2, -1), (2, 1), (1, -2), (1, 2), (0, 1), (0, 2)]
    + [(1 / 2, 0), (3 / 2, 0), (1 / 3, 0), (2 / 3, 0)],
    np.float32,
)
SHAFT_MULTIPLES = (1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5)
# Rolling elements slip by 1 to 2 %. Teeth cannot, so theirs is only the error of the speed.
_BEARING_SLIP = 0.015
_GEAR_SLIP = 0.003
# What lines at the full slip must gain over those at none, so that noise does not lead the fit off.
_STRAYING_COST_DB = 8.0
# Above this order, an error of 2 % in the speed moves a line out of its three bins.
_HIGHEST_STATED_ORDER = 2.5

_WIDTHS = {
    "envelope_heights": len(_ENVELOPE_LINES),
    "depths": _FITTED_HARMONICS + 1,  # of the first harmonics, and of the band's deepest line
    "slip": 1,
    "speed_certainty": 1,
    "distance_from_shaft_harmonic": 1,
    "strikes_in_window": 1,
    "harmonics_in_reach": 1,
    "tone_heights": len(SHAFT_MULTIPLES),
    "tone_proportions": len(SHAFT_MULTIPLES),
    "strongest_tone": 1,
    "share_of_power": 1,
}
EVIDENCE_WIDTH = sum(_WIDTHS.values())
_COLUMNS = {
    name: slice(end - width, end) if width > 1 else end - 1
    for (name, width), end in zip(_WIDTHS.items(), accumulate(_WIDTHS.values()), strict=True)
}
_TONE_COLUMNS = slice(-2 * len(SHAFT_MULTIPLES) - 2, None)


class EvidenceRows(NamedTuple):
    """Arrays start with (channels, signatures). Signatures that strike come first."""

    signatures: tuple[Signature, ...]
    faults: tuple[str, ...]
    rows: Floats
    impact_hz: Floats
    impact_band: Indices
    impact_over_floor_db: Floats
    """Of the first HARMONICS multiples of `impact_hz`."""
    impact_depth: Floats
    """Of the line at `impact_hz`, as a share of the mean envelope."""
    tone_hz: Floats
    """(signatures, lines), the same for all channels."""
    tone_over_floor_db: Floats
    tone_mm_s: Floats
    own_lines: Floats
    """(signatures, lines): 1 for the tones that are each fault's own, and 0 for the rest."""
    places: Indices
    """Of each signature among all the machine's, since a short window leaves some out."""
    places_needing_lock: Indices
    """Of those whose tones are too high to be found at a speed that is only stated."""


def in_evidence_order(signatures: Iterable[Signature]) -> tuple[Signature, ...]:
    return tuple(sorted(signatures, key=lambda signature: not signature.strikes))


@lru_cache(maxsize=256)
def fastest_fault_order(kinematics: Kinematics) -> float:
    return max((s.order for s in kinematics.signatures if s.strikes), default=0.0)


def gather_evidence(
    spectrum: Spectrum, envelopes: Envelopes, kinematics: Kinematics, stated_hz: float, speed: Speed
) -> EvidenceRows | None:
    """None where the window is too short to resolve any fault."""
    duration_s = spectrum.duration_s
    search = _search(kinematics, stated_hz * duration_s, envelopes.depth.shape[2])
    if not search.signatures:
        return None
    rows = search.blank_rows[None].repeat(len(spectrum.bins), axis=0)
    impact_part = rows[:, : len(search.impact_bins)]
    bins, band, heights, depth = _fill_impacts(impact_part, envelopes, search, stated_hz, speed)
    tone_bins = search.tone_orders * np.float32(speed.shaft_hz * duration_s)
    tones = _fill_tones(rows, spectrum, search, tone_bins)
    impacts = bins / np.float32(PADDING * duration_s), band, heights, depth
    found = *impacts, tone_bins / duration_s, *tones, *search.lines
    return EvidenceRows(search.signatures, search.faults, rows, *found)


class _Search(NamedTuple):
    signatures: tuple[Signature, ...]
    faults: tuple[str, ...]
    blank_rows: Floats
    ratios: Floats
    """Candidate fault rates over the rate at the stated speed."""
    impact_bins: Floats
    """(striking signatures, lines), at the stated speed."""
    comb_bins: Indices
    """(fitted harmonics, striking signatures, ratios)."""
    slip: Floats
    teeth: Indices
    shaft_multiples: Floats
    tone_orders: Floats
    reads_tones: Floats
    lines: tuple[Floats, Indices, Indices]


def _fill_impacts(
    rows: Floats, envelopes: Envelopes, search: _Search, stated_hz: float, speed: Speed
) -> tuple[Floats, Indices, Floats, Floats]:
    """Fit each fault's rate and band, and describe the envelope there."""
    channels, bands, bins = envelopes.depth.shape
    scores = envelopes.over_floor_db.take(search.comb_bins, axis=2).sum(axis=2)
    slips = search.ratios * np.float32(stated_hz / speed.shaft_hz) - 1
    straying = np.minimum((slips / search.slip) ** 2, 3)
    scores -= straying * np.float32(_STRAYING_COST_DB * speed.certainty)
    best = scores.transpose(0, 2, 1, 3).reshape(channels, len(straying), bands * len(slips))
    band, step = np.divmod(best.argmax(axis=2), len(slips))

    # Teeth do not slip, so a speed that is sure places their high harmonics better than the fit.
    ratios, slip = search.ratios[step], slips[step]
    if speed.certainty >= 1:
        ratios[:, search.teeth] = speed.shaft_hz / stated_hz
    fitted = search.impact_bins * ratios[..., None]
    in_band = band + np.arange(0, channels * bands, bands)[:, None]
    lines = np.minimum((fitted + 0.5).astype(np.intp), bins - 1) + (in_band * bins)[..., None]
    heights = envelopes.over_floor_db.take(lines)
    depths = envelopes.depth.take(lines[..., :_FITTED_HARMONICS])
    # Below two bins lies the window's own shape.
    deepest = envelopes.depth[..., 2 * PADDING :].max(axis=2).take(in_band)
    multiples = search.shaft_multiples * (1 + slip)

    # Each column is scaled to about 0 to 3, which suits the network.
    rows[..., _COLUMNS["envelope_heights"]] = np.minimum(heights, 30) * 0.1
    rows[..., _COLUMNS["depths"]] = np.log10(
        np.concatenate([depths, deepest[..., None]], axis=2) + 0.02
    )
    rows[..., _COLUMNS["slip"]] = np.abs(slip) * 50
    rows[..., _COLUMNS["speed_certainty"]] = speed.certainty
    distances = np.abs(multiples - np.rint(multiples))
    rows[..., _COLUMNS["distance_from_shaft_harmonic"]] = np.minimum(distances * 10, 1)
    return fitted[..., 0], band, heights[..., :HARMONICS], depths[..., 0]


def _fill_tones(
    rows: Floats, spectrum: Spectrum, search: _Search, tone_bins: Floats
) -> tuple[Floats, Floats]:
    """Describe the plain spectrum at each fault's lines. Only `strongest_tone` depends on gain."""
    bins = spectrum.power.shape[1]
    centres = (tone_bins + 0.5).astype(np.intp)
    in_reach = (centres > 1) & (centres < bins - 1)
    centres *= in_reach
    below, at, above = spectrum.power.take(centres + NEIGHBOURS, axis=1).swapaxes(0, 1)
    power = (below + at + above) * in_reach
    peaks_db = decibels(np.maximum(np.maximum(below, above), at))
    heights = np.maximum(peaks_db - spectrum.floor_db.take(centres // FLOOR_BINS, axis=1), 0)
    heights *= in_reach
    mm_s = np.sqrt(power * velocity_weights(spectrum.duration_s, bins).take(centres))
    strongest = mm_s.max(axis=2) + 1e-10
    share = power.sum(axis=2) / spectrum.power.sum(axis=1, keepdims=True)

    rows[..., _COLUMNS["tone_heights"]] = np.minimum(heights, 40) * 0.05
    rows[..., _COLUMNS["tone_proportions"]] = mm_s / strongest[..., None]
    rows[..., _COLUMNS["strongest_tone"]] = np.minimum(np.log10(strongest * strongest + 0.01), 2.6)
    rows[..., _COLUMNS["share_of_power"]] = np.log10(share + 1e-5) * 0.5
    rows[..., _TONE_COLUMNS] *= search.reads_tones
    return heights, mm_s


@lru_cache(maxsize=256)
def _search(kinematics: Kinematics, turns: float, envelope_bins: int) -> _Search:
    resolved = [s for s in kinematics.signatures if s.shaft_order * turns >= FEWEST_TURNS]
    signatures, striking = in_evidence_order(resolved), [s for s in resolved if s.strikes]
    rates = np.array([(s.order, s.sideband_order) for s in striking], np.float32).reshape(-1, 2)
    impact_bins = np.abs(rates @ _ENVELOPE_LINES.T) * np.float32(turns * PADDING)
    reach = SPEED_TOLERANCE + 0.005
    steps = int(np.clip(reach * impact_bins[:, _FITTED_HARMONICS - 1].max(initial=0), 20, 160))
    ratios = 1 + np.linspace(-reach, reach, 2 * steps + 1, dtype=np.float32)
    comb_bins = np.rint(impact_bins.T[:_FITTED_HARMONICS, :, None] * ratios).astype(np.intp)

    blank_rows = np.zeros((len(signatures), EVIDENCE_WIDTH), np.float32)
    impact_part = blank_rows[: len(striking)]
    impact_part[:, _COLUMNS["strikes_in_window"]] = np.log10(impact_bins[:, 0] / PADDING) - 2
    in_reach = impact_bins[:, :HARMONICS] < envelope_bins
    impact_part[:, _COLUMNS["harmonics_in_reach"]] = in_reach.mean(axis=1)
    slip = [_BEARING_SLIP if s.part == "bearing" else _GEAR_SLIP for s in striking]
    tone_orders = np.array([_tone_orders(s) for s in signatures], np.float32).reshape(
        -1, len(SHAFT_MULTIPLES)
    )
    own_lines = np.zeros_like(tone_orders)
    for row, signature in enumerate(signatures[len(striking) :], len(striking)):
        own_lines[row, slice(*FAULTS[signature.fault].own_tones)] = 1
    places = np.array(
        list(map(in_evidence_order(kinematics.signatures).index, signatures)), np.intp
    )
    needs_lock = (own_lines * tone_orders).max(axis=1, initial=0) > _HIGHEST_STATED_ORDER
    return _Search(
        signatures,
        tuple(s.fault for s in signatures),
        blank_rows,
        ratios,
        impact_bins,
        np.minimum(comb_bins, envelope_bins - 1),
        np.array(slip, np.float32).reshape(-1, 1),
        np.flatnonzero([s.part != "bearing" for s in striking]),
        np.array([s.order / s.shaft_order for s in striking], np.float32),
        tone_orders,
        # Sound bearings hum at their fault frequencies too, so only their envelopes count.
        np.array([[s.part != "bearing"] for s in signatures], np.float32),
        (own_lines, places, places[needs_lock]),
    )


def _tone_orders(signature: Signature) -> list[float]:
    mesh = signature.mesh_order
    if signature.part == "shaft" or not mesh:
        return [signature.order * multiple for multiple in SHAFT_MULTIPLES]
    if signature.part == "mesh":
        spacings = (signature.sideband_order, signature.shaft_order)
        sidebands = [n * mesh + side * s for n in (2, 3) for s in spacings for side in (-1, 1)]
        return [mesh, 2 * mesh, 3 * mesh, 4 * mesh, *sidebands]
    first = [mesh + step * signature.order for step in (0, -1, 1, -2, 2, -3, 3, -4, 4)]
    return [*first, *(2 * mesh + step * signature.order for step in (0, -2, 2))]
