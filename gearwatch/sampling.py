"""Taking a few seconds from a configured asset's source, outside the agent."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from firmware_bridge.drivers.timeline import Timeline
from firmware_bridge.errors import SourceError
from firmware_bridge.samples import Block
from firmware_bridge.sources.source import Source

_PATIENCE_S = 30.0


def take(source: Source, duration_s: float) -> Iterator[Block]:
    """Blocks that add up to `duration_s`, or to all of a finite source. Raises GearwatchError."""
    source.check()
    stop, timeline, taken = threading.Event(), Timeline(), 0
    give_up = threading.Timer(2 * duration_s + _PATIENCE_S, stop.set)
    give_up.daemon = True
    give_up.start()
    try:
        with closing(source.whole().blocks(stop)) as blocks:
            for whole in blocks:
                block = source.own_part(
                    timeline.place(whole, time.monotonic()) if source.is_sensor else whole
                )
                wanted = max(1, round(duration_s * whole.sample_rate_hz) - taken)
                samples = block.samples[:, :wanted]
                yield replace(block, samples=samples)
                taken += samples.shape[1]
                if samples.shape[1] == wanted:
                    return
    finally:
        give_up.cancel()
    if stop.is_set() or not taken:
        raise SourceError("the source is silent, or far slower than its stated rate")
