"""An accelerometer or converter with a Linux IIO driver."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Annotated, Literal

from pydantic import BeforeValidator, PositiveFloat

from firmware_bridge.drivers.byte_streams import opened, read_chunks, whole_records
from firmware_bridge.drivers.gap_filling import GapFiller
from firmware_bridge.drivers.gap_finding import GapFinder
from firmware_bridge.drivers.iio import IioDevice
from firmware_bridge.errors import SourceError
from firmware_bridge.samples import Block
from firmware_bridge.settings import as_words
from firmware_bridge.sources.source import SensorSource


class IioSource(SensorSource):
    type: Literal["iio"]
    device: str
    axes: Annotated[tuple[str, ...], BeforeValidator(as_words)] = ()
    sample_rate_hz: PositiveFloat | None = None
    trigger: str | None = None
    mv_per_g: PositiveFloat | None = None
    range_g: PositiveFloat | None = None
    sysfs_dir: Path = Path("/sys/bus/iio/devices")
    dev_dir: Path = Path("/dev")

    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        try:
            device = IioDevice(self.sysfs_dir, self.device)
            # Only one process can open the device, so doing that first protects its settings.
            with (
                opened(self.dev_dir / device.folder.name) as descriptor,
                device.capturing(
                    self.axes, self.sample_rate_hz, self.trigger, self.mv_per_g, self.range_g
                ) as on,
            ):
                finder, filler = GapFinder(on.sample_rate_hz), GapFiller()
                scale = 1 / (self.mv_per_g or 1) if on.has_unit else None
                for scans in whole_records(
                    read_chunks(descriptor, stop, self.device), on.scan_bytes
                ):
                    for block in filler.fill(finder.blocks(*on.decode(scans))):
                        yield replace(block, scale=scale)
        except OSError as error:
            raise SourceError(
                f"cannot set up {self.device}: {error}; check its trigger, rate and permissions"
            ) from error
