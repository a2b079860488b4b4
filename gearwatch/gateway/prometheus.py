"""Metrics for Prometheus. An asset of bad quality has state code 0, and no other value."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily

from agent.messages.device import Status
from gearwatch.gateway.output import Context, Output, cannot_listen
from gearwatch.gateway.tags import TAGS, Reading, Value

_Samples = Iterable[tuple[list[str], Value]]

_ASSET = ["device", "asset"]
# Scrapes are served from threads, which would go on if the event loop hung.
_FRESH_S = 10.0
_OF_STATUS: dict[str, tuple[str, Callable[[Status], float | None]]] = {
    "problems": ("How many problems its status lists", lambda status: len(status.problems or ())),
    "backlog": ("Messages that wait in its outbox", lambda status: status.backlog),
}


class _Gauge:
    """One collector for each, so that a scrape with `name[]` computes only what it asks for."""

    def __init__(self, name: str, meaning: str, labels: list[str], samples: Callable[[], _Samples]):
        self._family = partial(GaugeMetricFamily, f"gearwatch_{name}", meaning, labels=labels)
        self._samples = samples

    def describe(self) -> list[GaugeMetricFamily]:
        return [self._family()]

    def collect(self) -> list[GaugeMetricFamily]:
        family = self._family()
        for labels, value in self._samples():
            # One device's absurd number must not fail the scrape for all.
            if isinstance(value, int | float) and abs(value) < 1e100:
                family.add_metric(labels, float(value))
        return [family]


class Prometheus(Output):
    def __init__(self, context: Context) -> None:
        assert context.config.prometheus
        self._address, self._board = context.config.prometheus.listen, context.board
        self._queues = {n.name: context.notifications_for(n) for n in context.config.notify}

    async def start(self) -> str:
        registry = CollectorRegistry()
        for gauge in self._gauges():
            registry.register(gauge)
        try:
            self._server = start_http_server(self._address.port, self._address.host, registry)[0]
        except OSError as error:
            raise cannot_listen("prometheus", self._address, error.strerror) from error
        return f"Prometheus metrics are at http://{self._address}/metrics"

    async def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _gauges(self) -> Iterator[_Gauge]:
        yield _Gauge("good_quality", "Whether the asset's values are current", _ASSET, self._good)
        for key, tag in TAGS.items():
            if tag.kind is not str:
                # Prometheus wants its units spelled out.
                name = re.sub("_s$", "_seconds", key.replace("_mm_s", "_mm_per_second"))
                yield _Gauge(name, tag.meaning, _ASSET, partial(self._of_assets, key))
        yield _Gauge("fault_info", "The worst fault", [*_ASSET, "fault", "component"], self._faults)
        yield _Gauge("device_online", "Whether the device is heard", ["device"], self._online)
        for name, (meaning, value) in _OF_STATUS.items():
            yield _Gauge(f"device_{name}", meaning, ["device"], partial(self._of_devices, value))
        yield _Gauge(
            "broker_connected",
            "Whether the gateway hears the broker",
            [],
            lambda: [([], self._is_fresh and self._board.connected_at is not None)],
        )
        yield _Gauge(
            "notifications_waiting",
            "News that has not been delivered yet",
            ["destination"],
            lambda: [([name], len(queue)) for name, queue in self._queues.items()],
        )

    @property
    def _is_fresh(self) -> bool:
        return time.monotonic() - self._board.refreshed_at < _FRESH_S

    def _readings(self) -> list[Reading]:
        readings = list(self._board.readings.values())
        return readings if self._is_fresh else [Reading(reading.name) for reading in readings]

    def _good(self) -> _Samples:
        return [(one.name.split("/"), one.quality == "good") for one in self._readings()]

    def _of_assets(self, key: str) -> _Samples:
        for reading in self._readings():
            value = reading.values[key]
            yield reading.name.split("/"), (value or 0) if key == "state_code" else value

    def _faults(self) -> _Samples:
        for name, _, values, _ in self._readings():
            if values["fault"]:
                yield [*name.split("/"), str(values["fault"]), str(values["component"])], 1

    def _online(self) -> _Samples:
        devices = list(self._board.fleet.devices.values())
        return [([device.name], device.condition == "online") for device in devices]

    def _of_devices(self, value: Callable[[Status], float | None]) -> _Samples:
        for device in list(self._board.fleet.devices.values()):
            if (status := device.status) and device.condition == "online":
                yield [device.name], value(status)
