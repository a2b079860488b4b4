"""Estimating the few samples that a stream has lost, so that its windows stay whole.

Each channel has a linear predictor, and the estimates are the values that make its errors least
(Janssen, Veldhuis and Vries, 1986). Tones go on through the gap. A straight line or zeros would
click, and clicks raise the noise floor and read as impacts.
"""

from collections import deque
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.samples import Block

Doubles = NDArray[np.float64]

# A longer gap can hide a whole impact or a tachometer's pulse. A slow sensor gets a few samples.
_LONGEST_GAP_S = 0.025
_SHORT_GAP_SAMPLES = 4
_MOST_FILLED_SHARE = 0.05
_ORDER = 48
_RECENT_SAMPLES = 4096
# White noise at -70 dB keeps the equations solvable for a pure tone.
_NOISE_SHARE = 1e-7


class GapFiller:
    def __init__(self) -> None:
        self._recent: deque[Block] = deque()
        """The end of the stream since its last open gap."""
        self._overdrawn_samples = 0.0
        """How many more samples have been filled lately than `_MOST_FILLED_SHARE` allows."""
        self._predictors: list[Doubles] = []
        self._fitted_at = 0

    def fill(self, blocks: list[Block]) -> list[Block]:
        """Blocks with only short gaps of known size between them come out as one."""
        filled: list[Block] = []
        run: list[Block] = []
        for block in blocks:
            before = run[-1] if run else self._recent[-1] if self._recent else None
            if not (before and self._bridges(before, block)):
                filled += self._finish(run)
                run, self._recent, self._predictors = [], deque(), []
            run.append(block)
        return filled + self._finish(run)

    def _bridges(self, before: Block, block: Block) -> bool:
        """Whether the two can be joined. A gap between them is charged to the allowance."""
        lost, rate_hz = block.lost_samples, block.sample_rate_hz
        earned = _MOST_FILLED_SHARE * (block.samples.shape[1] + lost)
        self._overdrawn_samples = max(0.0, self._overdrawn_samples - earned)
        if not lost:
            return block.follows(before)
        longest = max(_SHORT_GAP_SAMPLES, _LONGEST_GAP_S * rate_hz)
        allowance = max(longest, _MOST_FILLED_SHARE * rate_hz) - self._overdrawn_samples
        closed_up = replace(block, first_sample=block.first_sample - lost)
        if lost > min(longest, allowance) or not closed_up.follows(before):
            return False
        self._overdrawn_samples += lost
        return True

    def _finish(self, run: list[Block]) -> list[Block]:
        if not run:
            return []
        recent, has_gap = self._recent, len(run) > 1 or (self._recent and run[0].lost_samples)
        block = self._joined(run) if has_gap else run[0]
        recent.append(block)
        while block.end_sample - recent[0].end_sample >= _RECENT_SAMPLES:
            recent.popleft()
        return [block]

    def _joined(self, run: list[Block]) -> Block:
        first, end = run[0], run[-1].end_sample
        start = self._recent[-1].end_sample if self._recent else first.first_sample
        known = [*self._recent, *run]
        origin = known[0].first_sample
        signal = np.zeros((len(first.samples), end - origin))
        is_missing = np.ones(end - origin, bool)
        for block in known:
            place = slice(block.first_sample - origin, block.end_sample - origin)
            signal[:, place], is_missing[place] = block.samples, False
        if is_missing.any():
            with np.errstate(invalid="ignore"):  # the sensor check reports such values
                self._estimate(signal, is_missing, end)
        return replace(
            first,
            samples=signal[:, start - origin :].astype(np.float32),
            first_sample=start,
            lost_samples=0 if self._recent else first.lost_samples,
            filled_samples=int(is_missing.sum()),
        )

    def _estimate(self, signal: Doubles, is_missing: NDArray[np.bool_], end: int) -> None:
        """Overwrite the missing samples of (channels, samples), whose last is number `end`."""
        missing = np.flatnonzero(is_missing)
        # The less signal a predictor was fitted to, the sooner it is fitted again.
        stale = not self._predictors or end - self._fitted_at > min(missing[0] / 2, _RECENT_SAMPLES)
        if stale:
            self._predictors, self._fitted_at = [np.ones(1)] * len(signal), end
        for channel, row in enumerate(signal):
            given = row[~is_missing]
            mean, lowest, highest = given.mean(), given.min(), given.max()
            centred = np.where(is_missing, 0.0, row - mean)
            if np.isfinite(mean) and lowest < highest:
                # The first fit sees the gaps as clicks, and the second sees them filled.
                for _ in range(2 if stale else 1):
                    if stale:
                        self._predictors[channel] = _predictor(centred[-_RECENT_SAMPLES:])
                    centred[missing] += _corrections(centred, missing, self._predictors[channel])
            row[missing] = np.clip(centred[missing] + mean, lowest, highest)


def _predictor(signal: Doubles) -> Doubles:
    """The filter that leaves of the signal only what its past does not predict."""
    from scipy.linalg import solve_toeplitz  # most streams lose nothing, and need not load it

    tapered = signal * np.hanning(len(signal))
    lags = np.correlate(np.append(tapered, np.zeros(_ORDER)), tapered)
    lags[0] = lags[0] * (1 + _NOISE_SHARE) or 1.0
    return np.append(1.0, -solve_toeplitz(lags[:-1], lags[1:]))


def _corrections(signal: Doubles, missing: NDArray[np.intp], taps: Doubles) -> Doubles:
    """What to add at `missing`, so that the filtered signal has the least energy."""
    from scipy.linalg import solveh_banded

    order = len(taps) - 1
    start = max(0, missing[0] - order)
    signal, missing = signal[start : missing[-1] + order + 1], missing - start
    errors = np.append(np.convolve(signal, taps)[: len(signal)], np.zeros(order))
    slopes = np.correlate(errors, taps)[missing]
    # overlaps[d, n] is what two samples d apart share in the errors up to n after the later one.
    steps = np.arange(order + 1)
    overlaps = np.cumsum(taps * np.append(taps, np.zeros(order + 1))[steps[:, None] + steps], 1)
    earlier = np.arange(len(missing)) - steps[: len(missing), None][::-1]
    apart = missing - missing[earlier]
    reach = np.minimum(order, len(signal) - 1 - missing)
    bands = np.where(apart <= order, overlaps[apart.clip(0, order), reach], 0.0)
    corrections: Doubles = -solveh_banded(bands, slopes, check_finite=False)
    return corrections
