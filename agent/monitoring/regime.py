"""How an asset usually sounds at one speed and load, and how far a window departs from that."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from agent.features.spectrum import TINY_POWER, decibels
from agent.findings import UNKNOWN, Finding
from agent.monitoring.levels import Levels
from agent.settings import Limits
from firmware_bridge.samples import Floats

_SPEED_REACH = 0.04
_LOAD_REACH_PCT = 12.0
_CLOCK_ERROR = 0.1
_KEPT_WINDOWS = 64
_SPREAD_OVER_DECILES = 3.5 / 2.56  # 3.5 standard deviations, had the windows been Gaussian
_KURTOSIS_MARGIN_DB = 2.5
# In another regime, levels may follow the square of speed, and resonances add more.
_DB_PER_SPEED_DECADE = 40.0
_DB_PER_LOAD_PCT = 0.08
_OTHER_REGIME_MARGIN_DB = 6.0
_LEVEL, _KURTOSIS, _BANDS = 0, 1, 2
_RISE_THEN_FALL = np.array([1, -1], np.float32)[:, None, None]


class OperatingPoint(NamedTuple):
    sample_rate_hz: float
    channels: int
    bands: int
    rpm: float | None
    load_pct: float | None

    def same_sensor(self, other: "OperatingPoint") -> bool:
        same_shape = (self.channels, self.bands) == (other.channels, other.bands)
        return same_shape and abs(self.sample_rate_hz / other.sample_rate_hz - 1) < _CLOCK_ERROR

    def distance(self, other: "OperatingPoint") -> float:
        """Up to 1 within one regime. What either side does not know makes no distance."""
        speed, load = self.differences(other)
        return max(speed / _SPEED_REACH, load / _LOAD_REACH_PCT)

    def differences(self, other: "OperatingPoint") -> tuple[float, float]:
        speed = abs(math.log(self.rpm / other.rpm)) if self.rpm and other.rpm else 0.0
        if self.load_pct is None or other.load_pct is None:
            return speed, 0.0
        return speed, abs(self.load_pct - other.load_pct)


def fingerprint(levels: Levels) -> Floats:
    """Decibels, (2, channels, values): level, kurtosis, floors, then bands narrow or wide."""
    channels, bands = levels.bands_db.shape
    print_db = np.empty((2, channels, _BANDS + 2 * bands), np.float32)
    print_db[..., _LEVEL] = levels.typical_rms_g**2
    print_db[..., _KURTOSIS] = levels.kurtosis
    print_db[..., :_BANDS] = decibels(print_db[0, :, :_BANDS] + TINY_POWER)
    print_db[..., _BANDS:-bands] = levels.floors_db
    print_db[0, :, -bands:], print_db[1, :, -bands:] = levels.bands_db, levels.wide_bands_db
    return print_db


def level_db(print_db: Floats) -> float:
    """Of the loudest channel."""
    return float(print_db[0, :, _LEVEL].max())


@dataclass(eq=False)
class Regime:
    """Learns for a set time and then never moves, so it cannot drift along with a slow fault."""

    point: OperatingPoint
    windows: int = 0
    running_s: float = 0.0
    turning_windows: int = 0
    level_db: float = 0.0
    kept: list[Floats] = field(default_factory=list)
    usual_db: Floats | None = None
    spread_db: Floats | None = None

    @property
    def learned(self) -> bool:
        return self.usual_db is not None

    def learn(self, print_db: Floats, running_s: float, turning: bool) -> None:
        # Keeping ever fewer of the windows holds memory flat, and the sample even.
        stride = 1 << (self.windows // _KEPT_WINDOWS).bit_length()
        if self.windows % stride == 0:
            if len(self.kept) == _KEPT_WINDOWS:
                self.kept = self.kept[::2]
            self.kept.append(print_db)
        self.windows += 1
        self.level_db += (level_db(print_db) - self.level_db) / self.windows
        self.running_s += running_s
        self.turning_windows += turning

    def settle(self) -> None:
        low, self.usual_db, high = np.quantile(self.kept, [0.1, 0.5, 0.9], axis=0).astype("f4")
        self.spread_db = (high - low) * _SPREAD_OVER_DECILES
        self.kept = []

    def change(
        self, print_db: Floats, point: OperatingPoint, levels: Levels, limits: Limits
    ) -> Finding | None:
        """The largest departure beyond what this regime's spread and the load can explain."""
        assert self.usual_db is not None and self.spread_db is not None
        bands = len(levels.edges_hz) - 1
        allowance_db = self.allowance_db(point)
        departures = print_db - self.usual_db[::-1]
        room = np.maximum(_margins_db(bands, limits, allowance_db), self.spread_db[::-1])
        # A rise of a band counts against the wide band, and a fall of the wide against the band.
        excess = departures * _RISE_THEN_FALL - room
        if excess.max() > 0:
            # Load moves all bands the same way, though some not at all and some twice as far.
            common_db = np.sort(departures[0, :, _BANDS:-bands], axis=1)[:, bands // 2, None]
            with_load = np.maximum(common_db * _RISE_THEN_FALL, 0)
            excess[..., _BANDS:] -= 2 * np.minimum(with_load, room[..., _LEVEL, None])
        worst = int(excess.argmax())
        excess_db = float(excess.flat[worst])
        if excess_db <= 0:
            return None
        rise_db = float(departures[0, :, _LEVEL].max()) - allowance_db
        channel, value = divmod(worst % excess[0].size, excess.shape[2])
        departure_db = float(print_db[0, channel, value] - self.usual_db[0, channel, value])
        evidence = _describe(value, departure_db, levels.edges_hz)
        evidence["level_over_baseline_db"] = float(departures[0, channel, _LEVEL])
        confidence = 1 - 0.5 * 10 ** (-excess_db / 10)
        severe = rise_db >= limits.alarm_rise_db
        return Finding(UNKNOWN, None, channel, confidence, evidence, severe)

    def allowance_db(self, point: OperatingPoint) -> float:
        """How much of a difference another speed or load could account for."""
        if point == self.point or self.point.distance(point) <= 1:
            return 0.0
        speed, load_pct = self.point.differences(point)
        by_speed_db = _DB_PER_SPEED_DECADE * speed / math.log(10)
        return _OTHER_REGIME_MARGIN_DB + by_speed_db + _DB_PER_LOAD_PCT * load_pct


@lru_cache(maxsize=256)
def _margins_db(bands: int, limits: Limits, allowance_db: float) -> Floats:
    overall = [limits.level_change_db, _KURTOSIS_MARGIN_DB]
    # At another speed the tones lie in other bands, so only the floors can be compared.
    tones_db = np.inf if allowance_db else 2 * limits.change_db
    margins = [*overall, *[limits.change_db] * bands, *[tones_db] * bands]
    return np.array(margins, np.float32) + allowance_db


def _describe(value: int, departure_db: float, edges_hz: tuple[float, ...]) -> dict[str, Any]:
    evidence: dict[str, Any] = {"kind": "change", "over_baseline_db": departure_db}
    if value < _BANDS:
        subject = "the overall level" if value == _LEVEL else "kurtosis"
    else:
        is_band, band = divmod(value - _BANDS, len(edges_hz) - 1)
        low_hz, high_hz = evidence["band_hz"] = list(edges_hz[band : band + 2])
        evidence["frequency_hz"] = (low_hz + high_hz) / 2
        subject = f"the {'level' if is_band else 'noise floor'} at {low_hz:.0f}-{high_hz:.0f} Hz"
    side = "above" if departure_db > 0 else "below"
    return evidence | {"summary": f"{subject} is {abs(departure_db):.1f} dB {side} the baseline"}
