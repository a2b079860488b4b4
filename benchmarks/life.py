"""Remaining life on run-to-failure recordings, leaving one life out, beside two usual methods."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.common import copy_of, parser_with_data, print_table, run_for_json
from firmware_bridge.recordings.snapshots import read_snapshots
from firmware_bridge.tables.table import read_table

QUANTILES = np.array([0.1, 0.5, 0.9])
FIRST_SCORED = 30
RMS_FITTED_SHARE = 0.2


def intervals_of(lines):
    return np.array(
        [list((line["remaining_s"] or dict.fromkeys("abc", np.nan)).values()) for line in lines]
    )


def weibull(lifetimes_s, ages_s):
    shape, _, scale = stats.weibull_min.fit(lifetimes_s, floc=0)
    ages_s = ages_s[:, None]
    return scale * ((ages_s / scale) ** shape - np.log(1 - QUANTILES)) ** (1 / shape) - ages_s


def rms_extrapolation(log_rms, other_log_rms, interval_s, longest_s):
    """A line through recent log RMS, to the quantiles of the level at which the others failed."""
    limits = np.quantile([levels[-1] for levels in other_log_rms], QUANTILES)
    estimates = np.full((len(log_rms), 3), float(longest_s))
    for now in range(FIRST_SCORED, len(log_rms)):
        recent = log_rms[now - max(10, int(RMS_FITTED_SHARE * now)) : now + 1]
        slope, level = np.polyfit(np.arange(1 - len(recent), 1) * interval_s, recent, 1)
        if slope > 0:
            estimates[now] = np.clip((limits - level) / slope, 0, longest_s)
    return estimates


def scores(estimates_s, interval_s):
    truth_s = np.arange(len(estimates_s))[::-1] * interval_s
    errors = np.log(truth_s[:, None] + interval_s) - np.log(estimates_s + interval_s)
    losses = np.maximum(QUANTILES * errors, (QUANTILES - 1) * errors).mean(axis=1)
    covered = (errors[:, 0] >= 0) & (errors[:, 2] <= 0)
    last_tenth = losses[int(0.9 * len(losses)) :]
    return losses[FIRST_SCORED:].mean(), last_tenth.mean(), 100 * covered[FIRST_SCORED:].mean()


def leave_one_out(table, folder):
    rows = read_table(table)
    log_rms = [np.log([s.read().std(axis=1).max() for s in read_snapshots(r.entry)]) for r in rows]
    lifetimes_s = [
        (len(levels) - 1) * r.entry.interval_s for r, levels in zip(rows, log_rms, strict=True)
    ]
    results = {"gearwatch": [], "Weibull, by age": [], "Exponential RMS": []}
    for n, row in enumerate(rows):

        def others(values, n=n):
            return values[:n] + values[n + 1 :]

        run_for_json("life", "fit", copy_of(others(rows), folder / "a.csv"), "-o", folder / "m.gwm")
        lines = run_for_json(
            "life", "replay", copy_of([row], folder / "b.csv"), "--model", folder / "m.gwm"
        )
        interval_s = row.entry.interval_s
        estimates = (
            intervals_of(lines),
            weibull(others(lifetimes_s), np.arange(len(lines)) * interval_s),
            rms_extrapolation(log_rms[n], others(log_rms), interval_s, max(others(lifetimes_s))),
        )
        for own, estimate in zip(results.values(), estimates, strict=True):
            own.append(scores(estimate, interval_s))
    header = ["Method", "Loss", "Loss, last tenth", "Truth within p10 to p90, %"]
    print_table(
        header, [[name, *(f"{v:.3g}" for v in np.mean(s, axis=0))] for name, s in results.items()]
    )


def without_history(table):
    lines = run_for_json("life", "replay", table)
    running = [line for line in lines if line["state"] != "stopped"]
    left_s = running[-1]["running_s"] - np.array([line["running_s"] for line in running])
    intervals = intervals_of(running)
    given = ~np.isnan(intervals[:, 0])
    low, _, high = intervals[given].T
    row = [
        f"{left_s[np.flatnonzero(~given)[-1] + 1] / 3600:.0f}",
        f"{np.median(high[low > 0] / low[low > 0]):.1f}",
        f"{100 * ((low <= left_s[given]) & (left_s[given] <= high)).mean():.0f}",
        lines[-1]["state"],
    ]
    print_table(
        ["Last hours with an interval", "Median p90 / p10", "Truth within it, %", "Last state"],
        [row],
    )


if __name__ == "__main__":
    lives = parser_with_data(__doc__).parse_args().data / "lives"
    with tempfile.TemporaryDirectory() as scratch:
        leave_one_out(lives / "femto.csv", Path(scratch))
    without_history(lives / "ims.csv")
