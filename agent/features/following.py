"""Following one machine from window to window: its speed, its faint lines and its slow parts."""

import math
from itertools import accumulate

import numpy as np

from agent.features.envelope import Envelopes
from agent.features.evidence import (
    FEWEST_CYCLES,
    EvidenceRows,
    Gatherer,
    Search,
    turns_needed,
)
from agent.features.sound import Signal, Sound
from agent.features.speed import Expected, Speed
from agent.features.speed_search import find_speed
from agent.features.window import Features, signal_of
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.resampling import at_steady_speed
from firmware_bridge.samples import Block, Floats

SPAN_CYCLES = 10
"""They resolve a tenth of an order."""
LONGEST_SPAN_S = 120.0
"""This bounds the memory of a span, and the wait for a verdict."""

# Parts whose needs are within this ratio share a span, since each costs as much as the windows do.
_SHARED_RATIO = 4.0
# A smaller change of speed within a window or a span smears no line enough to be worth undoing.
_LEAST_CHANGE, _LEAST_SPAN_CHANGE = 0.004, 0.001
# A larger one is a step or a wrong lock, and no ramp.
_LARGEST_CHANGE = 0.25
# A span is this much longer than it must be, since its speed is measured once more.
_MARGIN = 1.02
# A span whose ends differ more in level holds a start or a stop, which smears every line.
_STEADY_LEVEL_RATIO = 1.6


class Follower:
    def __init__(
        self, kinematics: Kinematics, rpm_range: tuple[float, float] | None = None
    ) -> None:
        self._kinematics = kinematics
        self._range_hz = (rpm_range[0] / 60, rpm_range[1] / 60) if rpm_range else None
        self._stated_hz: float | None = None
        self.forget()

    def forget(self) -> None:
        """After a stop or a repair, what came before says nothing of what comes next."""
        self.speed: Speed | None = None
        self._end_sample: int | None = None
        self._track = _Track(self._kinematics)
        self._other_track: _Track | None = None

    @property
    def longest_span_s(self) -> float:
        """How long the slowest part that can be judged at the present speed needs."""
        return max(
            (span.usual_s(self.speed) for span in self._track.spans if self.speed), default=0
        )

    def signal(self, block: Block, rpm: float | None) -> Signal:
        """What to take the sound of, for `features`."""
        top_hz = Expected(rpm and rpm / 60, self._range_hz).top_hz
        return signal_of(block.samples, block.sample_rate_hz, self._kinematics, top_hz)

    def features(
        self, block: Block, sound: Sound, rpm: float | None, is_measured: bool = False
    ) -> Features:
        """Of the next window. `is_measured` says that a tachometer has evened its speed."""
        kinematics, stated_hz, before = self._kinematics, rpm / 60 if rpm else None, self.speed
        if block.is_stroke:
            return Features.alone(sound, kinematics, rpm)._replace(is_stroke=True)
        is_restated = abs((stated_hz or 1) / (self._stated_hz or 1) - 1) > _LEAST_CHANGE
        last = before if before and before.locked and not is_restated else None
        follows = block.first_sample == self._end_sample
        if last and not follows:  # after a gap, one line in its place proves little
            last = last._replace(anchor=None)
        expected = Expected(stated_hz, self._range_hz, last, is_measured)
        features = Features.heard(sound, kinematics, expected)
        if follows and not is_measured and before and (speed := _likeliest(features)):
            is_known = is_restated or (before.locked and speed.locked)
            change = 1 - before.shaft_hz / speed.shaft_hz
            if is_known and _LEAST_CHANGE < abs(change) < _LARGEST_CHANGE:
                features = self._without_ramp(features, change, expected)
        self.speed, self._stated_hz = _likeliest(features), stated_hz
        self._end_sample = block.end_sample
        if features.speed is None:
            return features
        other_evidence: tuple[EvidenceRows, ...] = ()
        if features.other_speed:
            self._other_track = self._other_track or _Track(kinematics)
            other_evidence = self._other_track.add(block, features, features.other_speed)
        elif features.speed.locked:
            self._other_track = None
        evidence = self._track.add(block, features, features.speed)
        return features._replace(evidence=evidence, other_evidence=other_evidence)

    def _without_ramp(self, features: Features, change: float, expected: Expected) -> Features:
        """Sharper, if the speed went on changing as it has since the last window."""
        spectrum = features.spectrum
        ends, speeds = [0.0, spectrum.centred.shape[1]], [1 - change / 2, 1 + change / 2]
        samples = at_steady_speed(spectrum.centred, ends, speeds) + spectrum.mean
        signal = signal_of(samples, spectrum.sample_rate_hz, self._kinematics, expected.top_hz)
        evened = Features.heard(Sound.of(signal), self._kinematics, expected)
        return max(features, evened, key=lambda one: (_likeliest(one) or Speed(0, 0)).height_db)


def _likeliest(features: Features) -> Speed | None:
    return features.other_speed or features.speed


def _has_moved(first: Block, last: Block) -> bool:
    """Whether the usual level has changed. A median is deaf to a slow part's rare impacts."""
    levels = [float(np.median(np.abs(np.diff(one.samples[:, ::7])))) for one in (first, last)]
    return max(levels) > _STEADY_LEVEL_RATIO * min(levels)


class _Track:
    """The evidence at one speed, gathered over time."""

    def __init__(self, kinematics: Kinematics) -> None:
        self.spans: list[_Span] = []
        self._kinematics = kinematics
        self._gatherer = Gatherer()
        for need in reversed(turns_needed(kinematics)):
            if not self.spans or need < self.spans[-1].least_turns:
                self.spans.append(_Span(kinematics, need))

    def add(self, block: Block, features: Features, speed: Speed) -> tuple[EvidenceRows, ...]:
        spectrum, turns = features.spectrum, speed.shaft_hz * features.spectrum.duration_s
        search = Search.within(self._kinematics, turns)
        evidence = self._gatherer.add(spectrum, features.envelopes, speed, search)
        for span in self.spans:
            evidence += span.add(block, speed, turns)
        return evidence


class _Span:
    """Joins windows until the slowest of some parts has turned often enough to be judged."""

    def __init__(self, kinematics: Kinematics, most_turns: float) -> None:
        self.least_turns = most_turns / _SHARED_RATIO
        self._most_turns = most_turns
        self._kinematics = kinematics
        self._gatherer = Gatherer()
        self._blocks: list[Block] = []
        self._speeds: list[Speed] = []
        self._turns = self._evidence_age_turns = 0.0
        self._evidence: tuple[EvidenceRows, ...] = ()
        self._is_whole = False
        """Whether the evidence is of all its parts."""

    def add(self, block: Block, speed: Speed, turns: float) -> tuple[EvidenceRows, ...]:
        """The latest evidence of those parts that a window of so many `turns` cannot show."""
        usual_turns = self.usual_s(speed) * speed.shaft_hz
        if turns > self._most_turns or not usual_turns:
            self._restart()
            self._evidence, self._is_whole = (), False
            return ()
        held_s = sum(held.duration_s for held in self._blocks)
        if self._blocks and not (block.follows(self._blocks[-1]) and held_s < LONGEST_SPAN_S):
            self._restart()
        self._blocks.append(block)
        self._speeds.append(speed)
        self._turns += turns
        self._evidence_age_turns += turns
        shown_turns = max(turns, self.least_turns)
        is_due = self._turns >= (usual_turns if self._is_whole else _MARGIN * self._most_turns)
        if (is_due or not self._is_whole) and _has_moved(self._blocks[0], block):
            self._restart()
        elif is_due:
            search = Search.within(
                self._kinematics, math.nextafter(self._most_turns, math.inf), shown_turns
            )
            self._evidence, self._is_whole = self._judged(search, self._gatherer), True
            self._evidence_age_turns = 0.0
            self._restart()
        elif self._evidence_age_turns > 3 * usual_turns:  # gaps keep a span from being whole
            self._evidence, self._is_whole, self._evidence_age_turns = (), False, 0.0
        elif not self._is_whole:
            # The first verdict on each part comes as soon as it can.
            search = Search.within(self._kinematics, self._turns / _MARGIN, shown_turns)
            if len(search.places) > sum(len(span.search.places) for span in self._evidence):
                self._evidence = self._judged(search, Gatherer())
        return self._evidence

    def usual_s(self, speed: Speed) -> float:
        """0 for one that would take too long."""
        least_s = self._most_turns / speed.shaft_hz
        usual_s = min(least_s * SPAN_CYCLES / FEWEST_CYCLES, LONGEST_SPAN_S)
        return usual_s if _MARGIN * least_s <= LONGEST_SPAN_S else 0.0

    def _restart(self) -> None:
        self._blocks, self._speeds, self._turns = [], [], 0.0

    def _judged(self, search: Search, gatherer: Gatherer) -> tuple[EvidenceRows, ...]:
        samples, mean = self._joined()
        expected = Expected(mean.shaft_hz, last=mean if mean.locked else None, is_trusted=True)
        signal = signal_of(samples, self._blocks[0].sample_rate_hz, self._kinematics, mean.shaft_hz)
        spectrum = signal.spectrum
        envelopes = Envelopes.of(spectrum, signal.band_hz)
        speed = find_speed(spectrum, envelopes, self._kinematics, expected)
        assert speed
        spans = gatherer.add(spectrum, envelopes, speed, search)
        # This is kept until the next span, so it must not hold on to the envelopes.
        return tuple(span._replace(regular=span.regular().copy) for span in spans)

    def _joined(self) -> tuple[Floats, Speed]:
        """The samples as at a steady speed, and that speed."""
        samples = np.concatenate([block.samples for block in self._blocks], axis=1)
        lengths = [block.samples.shape[1] for block in self._blocks]
        speeds_hz = [speed.shaft_hz for speed in self._speeds]
        mean = self._speeds[-1]._replace(shaft_hz=float(np.average(speeds_hz, weights=lengths)))
        if max(speeds_hz) / min(speeds_hz) - 1 > max(
            _LEAST_SPAN_CHANGE, 3 * mean.errors[0] * mean.locked
        ):
            middles = [end - n / 2 for end, n in zip(accumulate(lengths), lengths, strict=True)]
            # At each end, the speed goes on changing as it did over the nearest window.
            first_hz, last_hz = (
                1.5 * speeds_hz[a] - speeds_hz[b] / 2 for a, b in ((0, 1), (-1, -2))
            )
            places, speeds_hz = [0, *middles, sum(lengths)], [first_hz, *speeds_hz, last_hz]
            samples = at_steady_speed(samples, places, np.maximum(speeds_hz, 1e-3).tolist())
        return samples, mean
