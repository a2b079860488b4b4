"""`gearwatch record`."""

import argparse
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from agent.live.config import AgentConfig, AssetConfig
from agent.monitoring.windows import StrokeWindower, can_be_judged
from agent.settings import Trigger
from firmware_bridge.atomic_file import replacing
from firmware_bridge.drivers.timeline import rate_problem
from firmware_bridge.errors import InputError, SourceError
from firmware_bridge.recordings.formats.audio import wav_writer
from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.samples import Block
from firmware_bridge.settings import load_settings, suggest
from firmware_bridge.tables.sheet import Sheet
from firmware_bridge.tables.writing import file_cell, geometry_cells
from gearwatch.options import add_number, require_new_wav, require_writable
from gearwatch.sampling import take

_LARGEST_WAV_BYTES = 2**31
# The correction of a sensor's clock stays under this share, so more is a change of its settings.
_LARGEST_RATE_CHANGE = 0.1
# A corrected rate moves the start of a block by up to half a sample, which is no gap.
_SHORTEST_GAP_SAMPLES = 0.75


@dataclass
class _Saved:
    sample_rate_hz: float
    channels: int
    borders: list[int] = field(default_factory=lambda: [0, 0])
    """The numbers of the samples at the start, at each gap, and at the end."""
    filled_samples: int = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="AGENT.yaml")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.wav")
    parser.add_argument("--asset", metavar="NAME", help="needed if the config has several")
    add_number(parser, "--seconds", default=30.0, metavar="N", help="default: 30")
    parser.add_argument(
        "--table", type=Path, metavar="DATA.csv", help="default: data.csv beside it"
    )
    parser.add_argument("--label", help="such as healthy")
    parser.add_argument("--group", help="the physical part; default: DEVICE/ASSET")
    add_number(parser, "--rpm", metavar="N", help="default: the config's")


def run(arguments: argparse.Namespace) -> None:
    config = load_settings(AgentConfig, arguments.config)
    name, output = _asset_name(config, arguments.asset), arguments.output
    if arguments.seconds >= 1e6:
        raise InputError(f"--seconds must be under a million, not {arguments.seconds:g}")
    require_new_wav(output)
    table = arguments.table or output.with_name("data.csv")
    require_writable(table)
    Sheet.read_or_start(table)  # to fail before the recording, not after it
    asset = config.assets[name]
    saved = _save(take(asset.source, arguments.seconds), output)
    shared = {
        "file": file_cell(output, table),
        "label": arguments.label,
        "sample_rate_hz": saved.sample_rate_hz,
        "rpm": arguments.rpm or asset.rpm,
        "group": arguments.group or f"{config.device}/{name}",
    } | _machine_cells(asset, saved.channels)
    spans = _stroke_spans(saved, output, asset.trigger) if asset.trigger else _spans(saved)
    rows = [shared | span for span in spans]
    sheet = Sheet.read_or_start(table)
    for row in rows:
        sheet.append(row)
    sheet.save()
    duration_s = saved.borders[-1] / saved.sample_rate_hz
    print(f"Wrote {duration_s:.1f} s to {output}, in g, and {len(rows)} row(s) to {table}")


def _asset_name(config: AgentConfig, wanted: str | None) -> str:
    names = list(config.assets)
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted not in names:
        raise InputError(f"choose an --asset; {suggest(wanted or '', names)}")
    return wanted


def _save(blocks: Iterator[Block], path: Path) -> _Saved:
    """Write the blocks as WAV. What came before an interruption or a failure is kept."""
    last = first = next(blocks)
    saved = _Saved(first.sample_rate_hz, len(first.samples), filled_samples=first.filled_samples)
    with replacing(path) as file, wav_writer(file, saved.sample_rate_hz, saved.channels) as wav:
        wav.write(first.samples.T)
        try:
            for block in blocks:
                if (wrong_rate := rate_problem(block)) and wrong_rate.spoils_signal:
                    raise InputError(wrong_rate.text)
                rate_change = abs(block.sample_rate_hz / first.sample_rate_hz - 1)
                if len(block.samples) != saved.channels or rate_change > _LARGEST_RATE_CHANGE:
                    raise SourceError("the source has changed its channels or rate")
                if 4 * wav.frames * saved.channels > _LARGEST_WAV_BYTES:
                    raise SourceError("the file has reached 2 GiB")
                gap_s = block.start_s - last.start_s - last.duration_s
                if block.lost_samples or gap_s * block.sample_rate_hz > _SHORTEST_GAP_SAMPLES:
                    saved.borders.insert(-1, wav.frames)
                wav.write(block.samples.T)
                saved.filled_samples += block.filled_samples
                last = block
        except (SourceError, KeyboardInterrupt) as error:
            logging.warning("the recording ends early: %s", str(error) or "interrupted")
        saved.sample_rate_hz, saved.borders[-1] = last.sample_rate_hz, wav.frames
    if wrong_rate := rate_problem(last):
        logging.warning("%s", wrong_rate.text)
    if saved.filled_samples:
        logging.warning("%d samples were lost, and are estimates", saved.filled_samples)
    return saved


def _spans(saved: _Saved) -> list[dict[str, object]]:
    """A row for each stretch without a gap, so that no window spans one."""
    if len(saved.borders) == 2:
        return [{}]
    return _span_cells(pairwise(saved.borders), saved.sample_rate_hz)


def _stroke_spans(saved: _Saved, path: Path, trigger: Trigger) -> list[dict[str, object]]:
    """A row for each stroke, cut as the agent would."""
    rate_hz, strokes = saved.sample_rate_hz, list[tuple[int, int]]()
    for stretch in _span_cells(pairwise(saved.borders), rate_hz):
        span = Excerpt.model_validate({"file": path, "sample_rate_hz": rate_hz} | stretch)
        windower = StrokeWindower(trigger)
        for block in open_recording(span).blocks():
            strokes += [(stroke.first_sample, stroke.end_sample) for stroke in windower.push(block)]
    if not strokes:
        logging.warning("no whole stroke was seen; record for longer, or check trigger.level")
    return [cells | {"stroke": "yes"} for cells in _span_cells(strokes, rate_hz)]


def _span_cells(spans: Iterable[tuple[int, int]], rate_hz: float) -> list[dict[str, object]]:
    return [
        {"start_s": start / rate_hz, "end_s": stop / rate_hz}
        for start, stop in spans
        if can_be_judged(stop - start, rate_hz)
    ]


def _machine_cells(asset: AssetConfig, channels: int) -> dict[str, object]:
    cells = dict[str, object](geometry_cells(asset))
    if asset.pulse_channel is not None:
        cells["channels"] = " ".join(str(n) for n in range(channels) if n != asset.pulse_channel)
    return cells
