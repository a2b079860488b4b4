"""The agent's config file; configs/agent.yaml shows every key."""

from pathlib import Path
from typing import Any

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    NonNegativeFloat,
    PositiveFloat,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)
from typing_extensions import Self

from agent.captures.recorder import CaptureSettings
from agent.delivery.settings import MqttSettings
from agent.live.process_values import Feed
from agent.messages.base import Name
from agent.monitoring.windows import window_length
from agent.points import Point
from agent.runtimes.selection import RuntimeChoice
from agent.settings import AssetSettings
from agent.updates.deployment import UpdateSettings
from firmware_bridge.errors import InputError
from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.settings import LocalPath, Settings
from firmware_bridge.sources.kinds import AnySource
from firmware_bridge.sources.replay import ReplaySource
from firmware_bridge.sources.source import Source

_WEEK_S = 7 * 24 * 3600
_TELEMETRY_BYTES = 2048


class _AsWritten(Settings):
    """Two copies of a file agree as they are written, though they lie in different folders."""

    _written: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_written(
        cls, given: Any, parse: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        settings = parse(given)
        if isinstance(given, dict):
            given = Geometry._look_up_own_bearings(given, info)  # type: ignore[operator]
            settings._written = {key: value for key, value in given.items() if value is not None}
        return settings

    @property
    def written(self) -> dict[str, Any]:
        """The keys that were given, with the bearings of a `catalogue` in place of their names."""
        return self._written


class PointConfig(Point, _AsWritten):
    source: AnySource | None = None

    @property
    def has_own_source(self) -> bool:
        return self.source is not None


class AssetConfig(AssetSettings, _AsWritten):
    source: AnySource
    points: dict[str, PointConfig] = Field(default_factory=dict)
    model: LocalPath | None = None
    rpm_topic: Feed | None = None
    load_topic: Feed | None = None
    topic_timeout_s: PositiveFloat | None = None
    """For a speed or load that is published regularly: how long a value stays valid."""
    telemetry_every_s: NonNegativeFloat = 1.0

    @model_validator(mode="before")
    @classmethod
    def _simulate_this_machine(cls, given: Any) -> Any:
        source = given.get("source") if isinstance(given, dict) else None
        if not isinstance(source, dict) or source.get("type") != "simulated":
            return given
        geometry = () if source.keys() & Geometry.model_fields.keys() else Geometry.model_fields
        inherited = {key: given[key] for key in ("rpm", *geometry) if given.get(key)}
        return given | {"source": inherited | source}

    @model_validator(mode="after")
    def _require_one_speed(self) -> "AssetConfig":
        if self.tachometer and self.rpm_topic:
            raise ValueError("give 'tachometer' or 'rpm_topic', not both")
        if self.trigger and len(self.sources) > 1:
            raise ValueError("an asset with a 'trigger' has only one source")
        return self

    @property
    def sources(self) -> list[Source]:
        """Its own, and then those of its points."""
        return [self.source, *(point.source for point in self.points.values() if point.source)]

    def check_source(self) -> None:
        """Raises InputError for what can be seen to be wrong without starting the stream."""
        for source in self.sources:
            source.check()
        self.check_length()

    def check_length(self) -> None:
        """Raises InputError if a replay does not fill a window."""
        if isinstance(self.source, ReplaySource) and not self.trigger:
            recording = open_recording(self.source)
            needed = window_length(recording.sample_rate_hz, self.top_rpm, Kinematics.of(self))
            if recording.length < needed:
                raise InputError(
                    f"{recording.path} is too short to judge: it has {recording.length} samples, "
                    f"and a window takes {needed}"
                )


class AgentConfig(_AsWritten):
    device: Name
    state_dir: LocalPath = Field(default=Path("state"), validate_default=True)
    mqtt: MqttSettings = Field(default_factory=MqttSettings)
    runtime: RuntimeChoice = "auto"
    updates: UpdateSettings = Field(default_factory=UpdateSettings)
    captures: CaptureSettings = Field(default_factory=CaptureSettings)
    outbox_mb: PositiveFloat | None = None
    assets: dict[Name, AssetConfig] = Field(min_length=1)

    @property
    def outbox_bytes(self) -> int:
        """By default, a week of every asset's telemetry."""
        if self.outbox_mb:
            return round(self.outbox_mb * 1e6)
        per_s = sum(1 / max(1.0, asset.telemetry_every_s) for asset in self.assets.values())
        return max(10**7, round(per_s * _WEEK_S * _TELEMETRY_BYTES))
