"""Velocity zones after ISO 20816 parts 3 and 9. Their sources are in docs/verdicts.md."""

from bisect import bisect_right

from agent.findings import UNKNOWN, Finding
from agent.monitoring.levels import Levels
from agent.settings import AssetSettings

_ZONE_BORDERS_MM_S = {
    "large_rigid": (2.3, 4.5, 7.1),
    "large_flexible": (3.5, 7.1, 11.0),
    "medium_rigid": (1.4, 2.8, 4.5),
    "medium_flexible": (2.3, 4.5, 7.1),
    "gear_vr3.15": (2.0, 3.15, 5.0),
    "gear_vr5": (3.15, 5.0, 8.0),
    "gear_vr8": (5.0, 8.0, 12.5),
    "gear_vr12.5": (8.0, 12.5, 20.0),
    "gear_vr20": (12.5, 20.0, 31.5),
}
_SLOW_RPM = 600


def velocity_band_hz(asset: AssetSettings, rpm: float | None) -> tuple[float, float]:
    low_hz = 2.0 if rpm and rpm < _SLOW_RPM else 10.0
    high_hz = 2000.0 if (asset.machine_class or "").startswith("gear") else 1000.0
    return asset.limits.velocity_band_hz or (low_hz, high_hz)


def _borders_mm_s(asset: AssetSettings) -> tuple[float, float, float] | None:
    return asset.limits.velocity_zones_mm_s or _ZONE_BORDERS_MM_S.get(asset.machine_class or "")


def zone(asset: AssetSettings, levels: Levels) -> str | None:
    """A to D for the worst channel, or None where the asset names no class."""
    borders = _borders_mm_s(asset)
    return "ABCD"[bisect_right(borders, float(levels.velocity_mm_s.max()))] if borders else None


def zone_findings(
    asset: AssetSettings, levels: Levels, letter: str | None, rpm: float | None
) -> list[Finding]:
    borders = _borders_mm_s(asset)
    if not borders or letter not in ("C", "D"):
        return []
    channel = int(levels.velocity_mm_s.argmax())
    velocity, limit = float(levels.velocity_mm_s[channel]), borders[1 + (letter == "D")]
    evidence = {
        "kind": "velocity",
        "band_hz": list(velocity_band_hz(asset, rpm)),
        "velocity_mm_s": velocity,
        "limit_mm_s": limit,
        "zone": letter,
        "summary": f"{velocity:.1f} mm/s is in zone {letter}, which starts at {limit:g} mm/s",
    }
    return [Finding(UNKNOWN, None, channel, 1.0, evidence, severe=letter == "D")]
