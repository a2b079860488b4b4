"""Evidence in shaft orders: a row of numbers for each fault that each component could have.

A row means the same on any machine, at any speed and sample rate, which is why a network that
learned from simulated rows can judge real ones.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from agent.features import impact_lines, tone_lines
from agent.features.averaging import Average, without_normal_strikes
from agent.features.envelope import Envelopes
from agent.features.impact_lines import ImpactLines, ImpactPlan
from agent.features.spectrum import Indices, Spectrum
from agent.features.speed import Speed
from agent.features.strays import Impacts, regular_impacts
from agent.features.tone_lines import ToneLines, TonePlan, tone_orders
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.samples import Floats

FEWEST_CYCLES = 7.0
"""With fewer, a fault's lines cannot be told from the shaft's harmonics beside them."""
EVIDENCE_WIDTH = len(impact_lines.COLUMNS) + len(tone_lines.COLUMNS)

# Above this order, an error of 2 % in the speed moves a line out of its three bins.
_HIGHEST_STATED_ORDER = 2.5


@dataclass(frozen=True, eq=False)
class Search:
    """The signatures that one span is searched for. Those that strike come first."""

    kinematics: Kinematics
    signatures: tuple[Signature, ...]
    striking: tuple[Signature, ...]
    faults: tuple[str, ...]
    places: Indices
    """Of each signature among all the machine's."""
    places_needing_lock: Indices
    """Of those whose tones are too high to be found at a speed that is only stated."""

    @staticmethod
    def within(kinematics: Kinematics, turns: float, longer_than: float = 0.0) -> "Search":
        """Those that so many turns of the first shaft resolve, and that `longer_than` do not."""
        needs = turns_needed(kinematics)
        return _search(kinematics, bisect_left(needs, longer_than), bisect_left(needs, turns))


class EvidenceRows(NamedTuple):
    """Of one span of the signal."""

    search: Search
    rows: Floats
    """(channels, signatures, EVIDENCE_WIDTH)."""
    speed: Speed
    duration_s: float
    bands_hz: tuple[tuple[int, int], ...]
    impacts: ImpactLines | None
    tones: ToneLines
    regular: Callable[[], list[Impacts]]
    """Finds the impacts at any rate, which are of interest only while nothing is named."""


def in_evidence_order(signatures: Iterable[Signature]) -> tuple[Signature, ...]:
    return tuple(sorted(signatures, key=lambda signature: not signature.strikes))


@lru_cache(maxsize=256)
def fastest_fault_order(kinematics: Kinematics) -> float:
    return max((s.order for s in kinematics.signatures if s.strikes), default=0.0)


@lru_cache(maxsize=256)
def turns_needed(kinematics: Kinematics) -> tuple[float, ...]:
    """Of the first shaft, for each signature to be resolved; ascending, and without repeats."""
    return tuple(sorted({FEWEST_CYCLES / s.slowest_order for s in kinematics.signatures}))


class Gatherer:
    """Gathers the evidence of one span after another, and averages their envelopes."""

    def __init__(self) -> None:
        self._average = Average()
        self._planned_for: object = None

    def add(
        self, spectrum: Spectrum, envelopes: Envelopes, speed: Speed, search: Search
    ) -> tuple[EvidenceRows, ...]:
        """One set of rows, or none where there is nothing to search for."""
        if not search.signatures:
            return ()
        kinematics, duration_s, impacts = search.kinematics, spectrum.duration_s, None
        bins = spectrum.power.shape[1], envelopes.depth.shape[2]
        # Most windows of a steady machine keep the last one's speed.
        wanted = search, speed.shaft_hz, speed.ratios, speed.errors, duration_s, bins
        if wanted != self._planned_for:
            self._tones = TonePlan.of(kinematics, search.signatures, speed, duration_s, bins[0])
            self._impacts = ImpactPlan.of(kinematics, search.striking, speed, duration_s, bins[1])
            self._planned_for = wanted
        heights_db = without_normal_strikes(envelopes, duration_s, speed, kinematics)
        regular = partial(regular_impacts, envelopes, heights_db, duration_s)
        rows = np.zeros((len(heights_db), len(search.signatures), EVIDENCE_WIDTH), np.float32)
        first_tone = len(impact_lines.COLUMNS)
        tones = tone_lines.tone_lines(spectrum, self._tones, rows[..., first_tone:])
        if self._impacts:
            heights_db = self._average.add(heights_db, speed.shaft_hz * duration_s)
            columns = rows[:, : len(search.striking), :first_tone]
            impacts = impact_lines.impact_lines(
                envelopes, heights_db, self._average.windows, self._impacts, columns
            )
        bands_hz = envelopes.bands_hz
        return (EvidenceRows(search, rows, speed, duration_s, bands_hz, impacts, tones, regular),)


@lru_cache(maxsize=256)
def _search(kinematics: Kinematics, first: int, stop: int) -> Search:
    needs, everything = (
        turns_needed(kinematics)[first:stop],
        in_evidence_order(kinematics.signatures),
    )
    places = [n for n, s in enumerate(everything) if FEWEST_CYCLES / s.slowest_order in needs]
    signatures = tuple(everything[place] for place in places)
    needing_lock = [
        place
        for place, s in zip(places, signatures, strict=True)
        if not s.strikes
        and max(tone_orders(s)[slice(*FAULTS[s.fault].own_tones)]) > _HIGHEST_STATED_ORDER
    ]
    return Search(
        kinematics,
        signatures,
        tuple(s for s in signatures if s.strikes),
        tuple(s.fault for s in signatures),
        np.array(places, np.intp),
        np.array(needing_lock, np.intp),
    )
