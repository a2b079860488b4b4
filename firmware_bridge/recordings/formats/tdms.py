"""NI TDMS, through npTDMS, which also applies the file's scaling."""

import logging
import weakref
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import nptdms
import numpy as np
from numpy.typing import NDArray

from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES, Channel, LazyColumn
from firmware_bridge.recordings.formats.damage import damage_reported
from firmware_bridge.recordings.units import (
    SECONDS_PER,
    declared_unit,
    plain_unit,
    rate_of_step,
    unit_in_name,
)


def read(path: Path) -> dict[str, Channel]:
    nptdms.log.log_manager.set_level(logging.ERROR)
    with ExitStack() as opened, damage_reported("it is cut off or not a TDMS file"):
        file = nptdms.TdmsFile.open(opened.enter_context(path.open("rb")))
        weakref.finalize(file, opened.pop_all().close)
    if file.file_status.incomplete_final_segment:
        raise ValueError("it is cut off within its last segment")
    signals = [
        channel
        for group in file.groups()
        for channel in group.channels()
        if len(channel) >= MIN_SIGNAL_SAMPLES and channel.dtype.kind in "fiuM"
    ]
    if signals and not (signals := [one for one in signals if _axis_unit(one) != "Hz"]):
        raise ValueError("it holds only spectra; export the waveforms instead")
    uses = Counter(channel.name for channel in signals)
    named = {s.name if uses[s.name] == 1 else f"{s.group_name}.{s.name}": s for s in signals}
    return without_clocks({name: _channel(file, signal) for name, signal in named.items()})


def _channel(file: nptdms.TdmsFile, channel: nptdms.TdmsChannel) -> Channel:
    values = LazyColumn(len(channel), partial(_piece, file, channel))
    properties = channel.properties
    if channel.dtype.kind == "M":
        return Channel(values, "s")
    unit = str(properties.get("unit_string") or properties.get("NI_UnitDescription") or "")
    step, step_unit_s = properties.get("wf_increment"), SECONDS_PER.get(_axis_unit(channel), 1.0)
    step_s = step * step_unit_s if isinstance(step, float) else 1.0
    # LabVIEW writes a step of 1 for a waveform that has none.
    rate_hz = rate_of_step(step_s) if step_s != 1 else None
    return Channel(values, declared_unit(unit) or unit_in_name(channel.name), rate_hz)


def _axis_unit(channel: nptdms.TdmsChannel) -> str:
    return plain_unit(str(channel.properties.get("wf_xunit_string", "")))


def _piece(
    _kept_open: nptdms.TdmsFile, channel: nptdms.TdmsChannel, start: int, stop: int
) -> NDArray[Any]:
    with damage_reported(f"its channel '{channel.name}' is damaged"):
        values: NDArray[Any] = channel.read_data(start, stop - start)
    if values.dtype.kind == "M":
        return np.asarray((values - channel.read_data(0, 1)) / np.timedelta64(1, "s"))
    return values
