"""The range and the ticks of an axis, from Plotly's settings for it."""

import math
from datetime import datetime, timezone
from typing import Any

import numpy as np

from gearwatch.pages.plot import Json, unpacked

_TICKS = 6
_DAY_S = 86_400
_TIME_STEPS_S = (60, 120, 300, 1800, 7200, 21_600, _DAY_S, 7 * _DAY_S, 30 * _DAY_S, 91 * _DAY_S)


class Axis:
    def __init__(self, settings: Json, series: list[Any], upwards: bool = False) -> None:
        self._settings, self._kind = settings, settings.get("type", "linear")
        self._is_flipped = upwards != (settings.get("autorange") == "reversed")
        self.title: str = settings.get("title", {}).get("text", "")
        self._names: list[str] = []
        if self._kind == "category":
            self._names = list(dict.fromkeys(name for own in series for name in own))
            self._low, self._high = -0.5, len(self._names) - 0.5
        elif given := settings.get("range"):
            self._low, self._high = given if self._kind == "log" else self._numbers(given)
        else:
            self._low, self._high = self._fitted(series)
        if not self._high > self._low:
            self._high = self._low + 1

    def shares(self, values: Any) -> np.ndarray:
        """Each value's place as a share of the axis, from the left or the top. None gives NaN."""
        return self._share(self._numbers(values))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        if not self._settings.get("visible", True):
            return []
        places, labels = self._labelled()
        pairs = zip(self._share(np.array(places, float)).tolist(), labels, strict=True)
        return [(share, label) for share, label in pairs if -1e-6 <= share <= 1 + 1e-6]

    def _share(self, numbers: np.ndarray) -> np.ndarray:
        shares: np.ndarray = (numbers - self._low) / (self._high - self._low)
        return 1 - shares if self._is_flipped else shares

    def _numbers(self, values: Any) -> np.ndarray:
        if self._kind == "category":
            return np.array([self._names.index(name) for name in values], float)
        if self._kind == "date":
            moments = np.array(values, "datetime64[s]")
            return np.where(np.isnat(moments), np.nan, moments.astype(float))
        numbers = unpacked(values)
        return np.log10(np.where(numbers > 0, numbers, np.nan)) if self._kind == "log" else numbers

    def _fitted(self, series: list[Any]) -> tuple[float, float]:
        numbers = np.concatenate([[], *map(self._numbers, series)])
        known = numbers[np.isfinite(numbers)]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
        if self._settings.get("rangemode") == "tozero":
            return min(0.0, 1.1 * low), max(0.0, 1.1 * high)
        margin = 0.05 * (high - low) or 0.5
        return low - margin, high + margin

    def _labelled(self) -> tuple[Any, list[str]]:
        low, high = self._low, self._high
        if "tickvals" in self._settings:
            return self._settings["tickvals"], self._settings["ticktext"]
        if self._kind == "category":
            return range(len(self._names)), self._names
        if self._kind == "date":
            step_s = next((s for s in _TIME_STEPS_S if high - low <= _TICKS * s), _TIME_STEPS_S[-1])
            places, form = _multiples(step_s, low, high), "%H:%M" if step_s < _DAY_S else "%d %b"
            return places, [f"{datetime.fromtimestamp(at, timezone.utc):{form}}" for at in places]
        if self._kind == "log" and high - low >= 2:
            places = _multiples(math.ceil((high - low) / _TICKS), low, high)
            return places, [f"{10.0**at:g}" for at in places]
        if self._kind != "log":
            values = _round_values(low, high)
        elif high - low >= 0.8:
            values = [n * 10.0**at for at in _multiples(1, low - 1, high) for n in (1, 2, 5)]
        else:
            values = _round_values(10**low, 10**high)
        return self._numbers(values), [f"{value + 0.0:g}" for value in values]


def _round_values(low: float, high: float) -> list[float]:
    least = (high - low) / _TICKS
    decade = 10.0 ** math.floor(math.log10(least))
    return _multiples(next(n * decade for n in (1, 2, 5, 10, 20) if n * decade >= least), low, high)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
