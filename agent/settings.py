"""What a user can say about one asset and how it is judged."""

from collections.abc import Mapping

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from agent.points import Point
from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.settings import Settings, suggest

# The A/B, B/C and C/D borders of ISO 20816, parts 3 and 9. docs/verdicts.md has their sources.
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
# Under this speed, the standard's band starts at 2 Hz.
_SLOW_RPM = 600
_HIGHEST_RPM = 200_000


class Tachometer(Settings):
    channel: NonNegativeInt
    pulses_per_turn: PositiveFloat = 1.0


class Trigger(Settings):
    """A stroke lasts while a channel is at least `level` away from `rest`."""

    level: PositiveFloat
    channel: NonNegativeInt = 0
    trigger_only: bool = False
    """Whether the channel carries no signal to judge."""
    rest: float = 0.0
    before_s: float = Field(default=0.1, ge=0, le=10)
    quiet_s: float = Field(default=0.3, gt=0, le=10)
    longest_s: float = Field(default=30.0, gt=0, le=120)


class Limits(Settings):
    """docs/verdicts.md gives the reason for each default."""

    change_db: PositiveFloat = 2.5
    """A single band that rises by twice this is a notice."""
    level_change_db: PositiveFloat = 4.5
    """A mean rise of all bands by this is a warning, and a fall of the level is a notice."""
    line_rise_db: PositiveFloat = 7.0
    """A shaft's own tones may rise by this much more than the bands."""
    drift_db: NonNegativeFloat = 3.0
    """How far the normal may follow warm-up, run-in and the seasons."""
    alarm_rise_db: PositiveFloat = 16.0
    alarm_fault_rise_db: PositiveFloat = 6.0
    """Named impacts are an alarm once they have lifted the overall level by this."""
    alarm_surge_db: PositiveFloat = 3.5
    """How far the mean of all bands may rise over its recent level."""
    failed_rise_db: PositiveFloat = 20.0
    """The mean rise of all bands at which health is 0."""
    stopped_drop_db: PositiveFloat = 18.0
    stopped_below_rpm: NonNegativeFloat = 1.0
    warning_kurtosis: PositiveFloat = 9.0
    alarm_kurtosis: PositiveFloat | None = None
    """It has no effect, and is taken because every config that `init` 0.1 wrote has it."""
    alarm_tone_mm_s: PositiveFloat = 18.0
    acceleration_zones_g: tuple[PositiveFloat, PositiveFloat] = (2.5, 5.0)
    """The RMS levels of a warning and of an alarm."""
    velocity_band_hz: tuple[PositiveFloat, PositiveFloat] | None = None
    velocity_zones_mm_s: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """The A/B, B/C and C/D borders, in place of the machine class's."""


class Delays(Settings):
    raise_windows: int = Field(default=3, ge=1)
    """A finding stands once seen in this many of twice as many windows, less one."""
    change_windows: int = Field(default=5, ge=1)
    """The same for a change from the baseline, which must also last `change_s`."""
    change_s: NonNegativeFloat = 30.0
    clear_windows: int = Field(default=20, ge=1)
    settling_s: NonNegativeFloat = 60.0
    """How long a start, a stop or another change of speed or level may go unjudged."""
    learning_s: NonNegativeFloat = 600.0
    learning_windows: int = Field(default=30, ge=3)


class AssetSettings(Geometry):
    rpm: float | None = Field(default=None, ge=0, le=_HIGHEST_RPM)
    rpm_range: tuple[PositiveFloat, PositiveFloat] | None = None
    """In place of `rpm`, where the speed varies and nothing reports it."""
    load_pct: float | None = None
    points: Mapping[str, Point] = Field(default_factory=dict)
    tachometer: Tachometer | None = None
    snapshot_every_s: PositiveFloat | None = None
    trigger: Trigger | None = None
    machine_class: str | None = None
    limits: Limits = Field(default_factory=Limits)
    delays: Delays = Field(default_factory=Delays)

    @model_validator(mode="after")
    def _require_consistency(self) -> "AssetSettings":
        if self.machine_class and self.machine_class not in _ZONE_BORDERS_MM_S:
            choices = suggest(self.machine_class, list(_ZONE_BORDERS_MM_S))
            raise ValueError(f"unknown machine_class '{self.machine_class}'; {choices}")
        if self.tachometer and not self.rpm:
            raise ValueError("with a 'tachometer', also give the usual 'rpm'; it sizes the windows")
        if self.trigger and (self.tachometer or self.snapshot_every_s):
            raise ValueError("'trigger' goes with neither 'tachometer' nor 'snapshot_every_s'")
        if self.rpm_range and self.rpm is not None:
            raise ValueError("give 'rpm' or 'rpm_range', not both")
        if self.rpm_range and not self.rpm_range[0] < self.rpm_range[1] <= _HIGHEST_RPM:
            raise ValueError("'rpm_range' is the lowest speed and then the highest")
        return self

    @model_validator(mode="after")
    def _require_known_places(self) -> "AssetSettings":
        shared = [point for point in self.points.values() if not point.has_own_source]
        channels = [channel for point in shared for channel in point.directions(0)]
        if len(shared) > 1 and not all(point.channels for point in shared):
            raise ValueError("points that share a source each need their 'channels'")
        if len(set(channels)) < len(channels):
            raise ValueError("two points have the same channel")
        for name, point in self.points.items():
            parts = list(dict.fromkeys(s.component for s in Kinematics.of(self).signatures))
            if stray := next((part for part in point.near if part not in parts), None):
                raise ValueError(
                    f"point '{name}' is near no known '{stray}'; {suggest(stray, parts)}"
                )
        return self

    @property
    def top_rpm(self) -> float | None:
        return self.rpm_range[1] if self.rpm_range else self.rpm

    @property
    def zone_borders_mm_s(self) -> tuple[float, float, float] | None:
        return self.limits.velocity_zones_mm_s or _ZONE_BORDERS_MM_S.get(self.machine_class or "")

    def velocity_band_hz(self, rpm: float | None) -> tuple[float, float]:
        low_hz = 2.0 if rpm and rpm < _SLOW_RPM else 10.0
        high_hz = 2000.0 if (self.machine_class or "").startswith("gear") else 1000.0
        return self.limits.velocity_band_hz or (low_hz, high_hz)

    @property
    def pulse_channel(self) -> int | None:
        """The source's channel that carries no signal to judge, if there is one."""
        pulses = self.tachometer or (
            self.trigger if self.trigger and self.trigger.trigger_only else None
        )
        return pulses.channel if pulses else None
