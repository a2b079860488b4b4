"""Opening an asset's state that was stored in format 1."""

from typing import Any

import numpy as np

from agent.life.tracker import Life, Onset
from agent.life.trend import Trend
from agent.messages.findings import Finding, alarm_if
from agent.monitoring.baseline import Baseline
from agent.monitoring.history import History
from agent.monitoring.regime import WINDOWS_TO_JOIN, Regime
from firmware_bridge.samples import Floats

# Format 1 had the kurtosis after the level, and its spread was this many standard deviations.
_KURTOSIS = 1
_DEVIATIONS = 3.5


def from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """The components' lines, which it lacks, are learned from the next windows."""
    baselines: dict[tuple[float, int, int], Baseline] = {}
    for regime in sorted(saved["baseline"], key=lambda one: -one["windows"]):
        _add(regime, baselines)
    history = History(list(baselines.values())[::-1], _life(**saved["life"]))
    tracks = [
        track | {"item": Finding(severity=alarm_if(track["finding"]["severe"]), **track["finding"])}
        for track in saved["findings"]
    ]
    return {
        "monitor": {"history": history, "tracks": tracks},
        "annunciator": {"announced": saved["announced"]},
        "mute": {"left_s": 0, "until": 0},
        "captured": saved["captured"],
    }


def _add(regime: dict[str, Any], baselines: dict[tuple[float, int, int], Baseline]) -> None:
    point, windows, is_learned = regime["point"], regime["windows"], bool(regime["usual_db"])
    if not windows:
        return
    usual_db = _row(regime["usual_db"] or np.median(regime["kept"], axis=0))
    rate_hz, bands = point["sample_rate_hz"], point["bands"]
    same = (key for key in baselines if key[1:] == (len(usual_db), bands))
    key = next((key for key in same if abs(key[0] / rate_hz - 1) < 0.1), None)
    zeros = np.zeros_like(usual_db)
    baseline = baselines.setdefault(
        key or (rate_hz, len(usual_db), bands),
        Baseline(rate_hz, bands, [], None, zeros, zeros.copy()),
    )
    if is_learned:
        windows = max(windows, WINDOWS_TO_JOIN)
        baseline.spread_db = np.maximum(baseline.spread_db, _row(regime["spread_db"]) / _DEVIATIONS)
    counts = np.full_like(usual_db, windows)
    baseline.regimes.append(Regime(point["rpm"], point["load_pct"], usual_db, counts, windows))
    baseline.learned_s += regime["running_s"]
    baseline.learned_windows = baseline.settled_windows = baseline.learned_windows + windows
    baseline.is_learned |= is_learned


def _row(two_copies_db: Any) -> Floats:
    return np.delete(np.array(two_copies_db[0], np.float32), _KURTOSIS, axis=1)


def _life(trend: dict[str, Any], onset: list[Any] | None) -> Life:
    resumed = Trend(trend["age_s"], trend["surge_db"], stepped_at_s=trend["stepped_at_s"])
    began = Onset(*onset) if onset else None
    return Life(resumed, trend["rise_db"], trend["lasting_rise_db"], onset=began)
