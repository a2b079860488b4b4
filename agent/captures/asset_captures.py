"""When one asset's waveform is captured, and what is said about the machine with it."""

from agent import payloads
from agent.captures.recorder import Recorder
from agent.captures.settings import CaptureSettings
from agent.monitoring.reading import Reading
from agent.monitoring.verdict import State, Verdict
from agent.settings import AssetSettings
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.tables.writing import geometry_cells


class AssetCaptures:
    def __init__(self, asset: AssetSettings, settings: CaptureSettings) -> None:
        self.recorder = Recorder(settings, not (asset.trigger or asset.snapshot_every_s))
        self.standing: dict[str, str | None] = {}
        """The state, fault and capture of the standing warning or alarm. It outlives a restart."""
        self._asset = asset
        self._stream = payloads.new_id()

    def note(self, verdict: Verdict, reading: Reading, model_id: str) -> None:
        """A warning that is back after a stop or a lost signal is not new."""
        if not verdict.findings:
            self.standing = {}
        now = {"state": verdict.state.word, "fault": verdict.fault}
        if (
            verdict.state in (State.WARNING, State.ALARM)
            and not now.items() <= self.standing.items()
        ):
            self.standing = now | {"id": self.begin(verdict, reading, model_id)}

    def begin(
        self, verdict: Verdict, reading: Reading, model_id: str, order_id: str | None = None
    ) -> str:
        """Returns the capture's id."""
        asset, identifier = self._asset, payloads.new_id()
        self.recorder.begin(
            {"id": identifier, "order": order_id, "stream": self._stream}
            | payloads.verdict_fields(verdict, reading, model_id)
            | {
                "load_pct": reading.observation.point.load_pct,
                "tachometer_channel": asset.tachometer and asset.tachometer.channel,
                "fault_frequencies": payloads.fault_frequencies(Kinematics.of(asset), reading.rpm),
                "geometry": geometry_cells(asset),
            }
        )
        return identifier
