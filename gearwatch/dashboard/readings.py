"""Takes telemetry into the trends, and notices where some of it never came."""

from itertools import islice
from typing import TypedDict

from agent.delivery.connection import Incoming
from agent.messages.advice import duration_in_words
from agent.messages.asset import REPEAT_S, SOUND_STATES, BriefTelemetry, Life, Telemetry
from gearwatch.dashboard.history import History, Remark

LEVELS = {
    "Acceleration": "g RMS",
    "Velocity": "mm/s RMS",
    "Kurtosis": "3 is noise",
    "Speed": "rpm, stated or measured",
}
"""The values of the series `levels`, with their units."""

# An asset has some twenty indicators, so in a large fleet only some of its messages give theirs.
_INDICATOR_SETS_PER_S = 20
_MOST_INDICATORS = 256
_BASELINE_READINGS = 30


class Baselines(TypedDict):
    """Each indicator's count and mean over its first sound readings after `since_s`."""

    since_s: float
    means: dict[str, tuple[int, float]]


def series_of(component: str, indicator: str) -> str:
    return f"{component} {indicator}"


class Readings:
    """Methods raise sqlite3.Error."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._last: dict[str, tuple[int, float]] = history.memo("", "last readings") or {}
        self._indicated_s: dict[str, float] = {}
        self._life_s: dict[str, float] = {}

    def take(self, owner: str, telemetry: BriefTelemetry, incoming: Incoming) -> None:
        """Trend one reading. All of `incoming` is parsed only when its indicators are due."""
        unix_s = telemetry.time.timestamp()
        last_seq, last_s = self._last.get(owner, (telemetry.seq - 1, 0.0))
        if 0 < telemetry.seq <= last_seq and unix_s <= last_s:
            return  # a repeat
        self._last[owner] = telemetry.seq, unix_s
        if (missing := telemetry.seq - last_seq - 1) > 0:
            text = f"{missing:,} of its readings never arrived"
            if unix_s - last_s >= 60:
                text += f", over {duration_in_words(unix_s - last_s)}"
            self._history.add_remark(owner, Remark("hole", f"{last_seq} {last_s}", last_s, text))
        # Only the newest `life` outlasts an outage, so the queued telemetry fills in the others.
        if telemetry.health is not None and abs(unix_s - self._life_s.get(owner, 0.0)) >= REPEAT_S:
            self._life_s[owner] = unix_s
            self.take_life(owner, telemetry)
        if telemetry.state == "stopped":  # at rest it would drag the means down
            return
        channels = (telemetry.rms_g, telemetry.velocity_mm_s, telemetry.kurtosis)
        worst = [max(values) if values else None for values in channels]
        self._history.add_point(owner, "levels", unix_s, [*worst, telemetry.rpm])
        waited_s = abs(unix_s - self._indicated_s.get(owner, 0.0))
        if waited_s >= len(self._last) / _INDICATOR_SETS_PER_S:
            self._indicated_s[owner] = unix_s
            if isinstance(whole := incoming.parsed(), Telemetry):
                self._take_indicators(owner, whole, unix_s)

    def take_life(self, owner: str, reading: Life | BriefTelemetry) -> None:
        left = reading.remaining_s
        values = [reading.health, *([left.p10, left.p50, left.p90] if left else [])]
        self._history.add_point(owner, "life", reading.time.timestamp(), values)

    def baselines(self, owner: str) -> Baselines:
        return self._history.memo(owner, "baselines") or Baselines(since_s=0.0, means={})

    def start_baselines(self, owner: str, unix_s: float) -> None:
        """The device is learning what is normal, so these are learned anew too."""
        means = dict.fromkeys(self.baselines(owner)["means"], (0, 0.0))
        self._history.set_memo(owner, "baselines", Baselines(since_s=unix_s, means=means))

    def forget(self, owner: str) -> None:
        for known in (self._last, self._indicated_s, self._life_s):
            known.pop(owner, None)

    def save(self) -> None:
        self._history.set_memo("", "last readings", self._last)

    def _take_indicators(self, owner: str, telemetry: Telemetry, unix_s: float) -> None:
        baselines = self.baselines(owner)
        means, before = baselines["means"], dict(baselines["means"])
        is_sound = telemetry.state in SOUND_STATES and unix_s >= baselines["since_s"]
        values = (
            (series_of(component, indicator), value)
            for component, own in telemetry.indicators.items()
            for indicator, value in own.items()
        )
        for series, value in islice(values, _MOST_INDICATORS):
            if series not in means and len(means) >= _MOST_INDICATORS:
                continue
            self._history.add_point(owner, series, unix_s, [value])
            count, mean = means.setdefault(series, (0, 0.0))
            if is_sound and count < _BASELINE_READINGS:
                means[series] = count + 1, mean + (value - mean) / (count + 1)
        if means != before:
            self._history.set_memo(owner, "baselines", baselines)
