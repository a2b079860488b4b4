"""The assets that run, and the sources that feed them. Assets come and go with the config."""

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from agent.live.asset import LiveAsset
from agent.live.batches import WINDOWS_A_BATCH, judge_in_batches
from agent.live.changeable import is_alike
from agent.live.config import AssetConfig
from agent.live.source_reader import Arrival, SourceReader
from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from agent.monitoring.windows import SHORTEST_WINDOW_S, window_length
from agent.updates.deployment import Deployment
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block
from firmware_bridge.sources.source import SensorSource, Source

# Each turn wakes the agent, and hands every asset of the source its samples so far.
_TURNS = 4


@dataclass(eq=False)
class _Opened:
    source: Source
    reader: SourceReader
    stop: threading.Event
    is_started: bool = False
    latest: Block | None = None
    feeds: list[tuple[LiveAsset, int]] = field(default_factory=list)
    """Each asset, with the number of this source among its own."""

    @property
    def next_stagger_s(self) -> float:
        """Were all of a large DAQ's windows to end at once, the last verdict would wait for all."""
        sources = (asset.config.sources[number] for asset, number in self.feeds)
        channels = sum(len(one.channels) for one in sources if isinstance(one, SensorSource))
        return channels // WINDOWS_A_BATCH % _TURNS / _TURNS * SHORTEST_WINDOW_S


class AssetSet:
    def __init__(
        self,
        deployment: Deployment,
        wake: threading.Event,
        make: Callable[[str, AssetConfig, list[SourceReader], float], LiveAsset],
    ) -> None:
        self.by_name: dict[str, LiveAsset] = {}
        self._deployment, self._wake, self._make = deployment, wake, make
        self._opened: dict[object, _Opened] = {}

    def judge_arrivals(self) -> bool:
        """Returns whether any windows had become whole."""
        arrived: dict[LiveAsset, list[tuple[int, Arrival]]] = defaultdict(list)
        heard = []
        for opened in self._opened.values():
            if not opened.is_started:
                opened.is_started = True
                opened.reader.start()
            if arrivals := opened.reader.arrivals():
                opened.latest = arrivals[-1].block
                heard.append(opened)
                for asset, number in opened.feeds:
                    arrived[asset] += [(number, arrival) for arrival in arrivals]
        streams = ((asset, asset.cut(arrivals)) for asset, arrivals in arrived.items())
        judged = judge_in_batches(streams, self._deployment)
        for opened in heard:
            wanted = (asset.wanted_sample for asset, _ in opened.feeds)
            opened.reader.wanted_sample = min(wanted, default=sys.maxsize)
        return judged

    def check(self, name: str, config: AssetConfig) -> None:
        """Judge a second of noise in the shape of its sources' signal. Raises GearwatchError."""
        model = self._deployment.model_for(name, config.model)
        config.check_length()
        heard = [self._latest(name, number, s) for number, s in enumerate(config.sources)]
        parts = [s.own_part(block) for s, block in zip(config.sources, heard, strict=True) if block]
        if len(parts) == len(heard):  # a silent source is left to the probation
            _try_out(config, model, parts)

    def arrange(self, configs: Mapping[str, AssetConfig]) -> None:
        """Between two windows. An asset whose settings stay is not touched."""
        self._deployment.arrange({name: config.model for name, config in configs.items()})
        for name in self.by_name.keys() - configs.keys():
            self._remove(self.by_name.pop(name))
        for name, config in configs.items():
            if name not in self.by_name:
                opened = [self._open(name, number, s) for number, s in enumerate(config.sources)]
                readers, stagger_s = [one.reader for one in opened], opened[0].next_stagger_s
                self.by_name[name] = self._make(name, config, readers, stagger_s)
                for number, one in enumerate(opened):
                    one.feeds.append((self.by_name[name], number))
            elif not is_alike(self.by_name[name].config, config):
                self.by_name[name].reconfigure(config)

    def failure(self, name: str) -> str | None:
        return self.by_name[name].unsuitable

    def stop(self) -> None:
        for opened in self._opened.values():
            opened.stop.set()

    def join(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        for opened in self._opened.values():
            if opened.is_started:
                opened.reader.join(max(0.0, deadline - time.monotonic()))

    def _open(self, name: str, number: int, source: Source) -> _Opened:
        if (key := _key(name, number, source)) not in self._opened:
            whole, stop = source.whole(), threading.Event()
            self._opened[key] = _Opened(whole, SourceReader(whole, stop, self._wake), stop)
        return self._opened[key]

    def _remove(self, asset: LiveAsset) -> None:
        """A sensor stays open, since reopening a pipe in mid-scan would shift its channels."""
        asset.end_captures()
        asset.save_if_due(closing=True)
        for key, opened in list(self._opened.items()):
            opened.feeds = [fed for fed in opened.feeds if fed[0] is not asset]
            if not (opened.feeds or opened.source.is_sensor):
                self._opened.pop(key).stop.set()

    def _latest(self, name: str, number: int, source: Source) -> Block | None:
        own = self._opened.get(_key(name, number, source))
        alike = [own] if own else [o for o in self._opened.values() if o.source == source.whole()]
        return next((opened.latest for opened in alike if opened.latest), None)


def _key(name: str, number: int, source: Source) -> object:
    """Channels of one sensor share its reader."""
    return source.whole() if source.is_sensor else (name, number)


def _try_out(config: AssetConfig, model: Model, parts: list[Block]) -> None:
    counts = tuple(len(part.samples) for part in parts)
    own_counts = iter(counts[1:])
    for name, point in config.points.items():
        count = next(own_counts) if point.has_own_source else counts[0]
        if (channel := max(point.directions(count))) >= count:
            raise InputError(
                f"point '{name}' has channel {channel}, but its source has only {count} "
                "channel(s), counted from 0"
            )
    fastest = max(parts, key=lambda part: part.sample_rate_hz)
    shape = sum(counts), window_length(fastest.sample_rate_hz)
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    monitor = Monitor(config, model)
    monitor.channel_counts = counts
    list(monitor.run([replace(fastest, samples=noise, first_sample=0)]))
