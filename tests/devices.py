"""Stand-ins for sensors, each of which plays the same 16-bit counts through a real interface."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import tty
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import firmware_bridge.wire
from firmware_bridge.drivers.gap_filling import GapFiller
from firmware_bridge.drivers.gap_finding import GapFinder
from firmware_bridge.samples import Block
from firmware_bridge.wire.frames import Frame, Stream
from tests.machines import RATE_HZ
from tests.processes import wait_for

G_PER_COUNT = 2**-11


def to_counts(samples):
    return np.rint(samples / G_PER_COUNT).astype(np.int16)


def frames_of(counts, per_frame=256, boot_id=1, rate_hz=RATE_HZ):
    stream = Stream(boot_id, rate_hz, len(counts), "int16", G_PER_COUNT)
    starts = range(0, counts.shape[1], per_frame)
    return [Frame(stream, at, False, counts[:, at : at + per_frame].T.tobytes()) for at in starts]


def encoded(counts, **options):
    return b"".join(frame.encode() for frame in frames_of(counts, **options))


def through_lossy_link(samples, rate_hz, share, run):
    """The blocks that are left once a share of all runs of that many samples is lost."""
    is_kept = (np.random.default_rng(0).random(samples.shape[1] // run + 1) >= share).repeat(run)
    is_kept = is_kept[: samples.shape[1]] | (np.arange(samples.shape[1]) < run)
    borders = np.flatnonzero(np.diff(is_kept, prepend=False, append=False)).reshape(-1, 2).tolist()
    ends = [0, *(stop for _, stop in borders)]
    blocks = [
        Block(samples[:, start:stop], rate_hz, start, start - end, scale=1)
        for (start, stop), end in zip(borders, ends, strict=False)
    ]
    filler = GapFiller()
    for _, read in groupby(blocks, lambda block: block.start_s // 0.1):
        yield from filler.fill(list(read))


def through_lossy_driver(samples, rate_hz, share, jitter_periods, true_hz=None):
    """The blocks of an IIO source that is read every 20 ms, and how many scans it really lost."""
    rng, finder, filler = np.random.default_rng(0), GapFinder(rate_hz), GapFiller()
    kept = np.flatnonzero(rng.random(samples.shape[1]) >= share)
    periods = np.sort(kept + rng.normal(0, jitter_periods, len(kept)))
    times_ns = (periods * 1e9 / (true_hz or rate_hz)).astype(np.int64)
    reads = np.array_split(np.arange(len(kept)), round(50 * len(kept) / rate_hz))
    blocks = (filler.fill(finder.blocks(samples[:, kept[n]], times_ns[n])) for n in reads)
    return [block for some in blocks for block in some], samples.shape[1] - len(kept)


def compile_bridge(folder):
    if shutil.which("cc") is None:
        pytest.skip("there is no C compiler")
    wire = Path(firmware_bridge.wire.__file__).parent
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", f"-I{wire}"]
    sources = [wire / "gearwatch_wire.c", Path(__file__).with_name("bridge_main.c")]
    subprocess.run(["cc", *flags, *sources, "-o", folder / "bridge"], check=True)
    return folder / "bridge"


def in_background(work):
    def quietly():
        with suppress(OSError):  # the reader may leave first
            work()

    threading.Thread(target=quietly, daemon=True).start()


def write_and_hold(open_file, content, done):
    with open_file() as file:
        file.write(content)
        file.flush()
        done.wait()


@contextmanager
def finishing():
    done = threading.Event()
    try:
        yield done
    finally:
        done.set()


@contextmanager
def tcp_bridge(counts, _folder=None, _c_bridge=None, port=0):
    with socket.create_server(("127.0.0.1", port)) as server, finishing() as done:
        in_background(
            lambda: write_and_hold(lambda: server.accept()[0].makefile("wb"), encoded(counts), done)
        )
        yield {"type": "tcp", "host": "127.0.0.1", "port": server.getsockname()[1]}


@contextmanager
def serial_bridge(counts, _folder, c_bridge):
    import fcntl
    import termios

    controller, terminal = os.openpty()
    tty.setraw(terminal)
    command = [c_bridge, "1", str(len(counts)), str(RATE_HZ), repr(G_PER_COUNT)]
    frames = subprocess.check_output(command, input=counts.T.tobytes())

    def is_empty():
        return not any(fcntl.ioctl(terminal, termios.FIONREAD, bytes(4)))

    # Opening the port empties it, so the frames are sent only once this byte has gone.
    os.write(controller, b"?")
    wait_for(lambda: not is_empty())

    def send():
        wait_for(is_empty)
        write_and_hold(lambda: os.fdopen(controller, "wb"), b"boot log\r\n" + frames, done)

    with finishing() as done, os.fdopen(terminal, "rb"):
        in_background(send)
        yield {"type": "serial", "port": os.ttyname(terminal)}


def raw_settings(counts):
    layout = {"format": "int16", "channel_count": len(counts), "scale": G_PER_COUNT}
    return {"type": "pipe", "sample_rate_hz": RATE_HZ, **layout}


@contextmanager
def named_pipe(counts, folder, _c_bridge=None):
    os.mkfifo(folder / "samples")
    with finishing() as done:
        opener = lambda: (folder / "samples").open("wb")  # noqa: E731
        in_background(lambda: write_and_hold(opener, counts.T.tobytes(), done))
        yield raw_settings(counts) | {"path": folder / "samples"}


@contextmanager
def vendor_tool(counts, folder, _c_bridge=None):
    (folder / "raw").write_bytes(counts.T.tobytes())
    script = "import sys; sys.stdout.buffer.write(open('raw', 'rb').read())"
    yield raw_settings(counts) | {"command": [sys.executable, "-c", script], "folder": folder}


@contextmanager
def iio_device(counts, folder, _c_bridge=None, merged_layout=True, missing=()):
    """Axes as an ADXL355 gives them, an unwanted temperature, and a padded time stamp."""
    device = folder / "sys/iio:device3"
    buffer = device / ("buffer0" if merged_layout else "buffer")
    elements = buffer if merged_layout else device / "scan_elements"
    files = {
        device / "name": "adxl355\n",
        device / "in_accel_sampling_frequency": f"{RATE_HZ}.000000\n",
        device / "in_accel_scale": repr(G_PER_COUNT * 9.80665),
        device / "in_accel_y_offset": "-3",
        buffer / "enable": "1",
    }
    axes = [(f"accel_{'xyz'[n]}", "be:s20/32>>4") for n in range(len(counts))]
    kinds = [*axes, ("temp", "be:u12/16>>0"), ("timestamp", "le:s64/64>>0")]
    for index, (name, kind) in enumerate(kinds):
        states = {"type": kind, "index": str(2 * index), "en": "1"}
        files |= {elements / f"in_{name}_{key}": text for key, text in states.items()}
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    layout = np.dtype([("axes", ">i4", (len(counts),)), ("time_ns", "<i8")], align=True)
    scans = np.zeros(counts.shape[1], layout)
    scans["axes"] = ((counts.T + np.array([0, 3, 0])[: len(counts)]) << 4) | 0b1011
    scans["time_ns"] = np.arange(len(scans)) * 1e9 / RATE_HZ + 5e12
    content = np.delete(scans, list(missing)).tobytes()
    os.mkfifo(folder / "iio:device3")

    def send():
        wait_for(lambda: (buffer / "length").exists() and (buffer / "enable").read_text() == "1")
        assert (elements / "in_temp_en").read_text() == "0"
        write_and_hold(lambda: (folder / "iio:device3").open("wb"), content, done)

    with finishing() as done:
        in_background(send)
        yield {"type": "iio", "device": "adxl355", "sysfs_dir": folder / "sys", "dev_dir": folder}


@contextmanager
def audio_device(counts, folder, _c_bridge=None):
    """The real PortAudio and ALSA, reading from a file."""
    try:
        import sounddevice  # noqa: F401
    except (ImportError, OSError):
        pytest.skip("PortAudio is not installed")
    (folder / "raw").write_bytes((counts.T / 2**15).astype("<f4").tobytes())
    (folder / "alsa.conf").write_text(
        f'pcm.probe {{ type file; slave.pcm {{ type null }}; file "/dev/null"; '
        f'infile "{folder / "raw"}"; format raw }} pcm.default {{ type null }}'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALSA_CONFIG_PATH", str(folder / "alsa.conf"))
        layout = {"channel_count": len(counts), "scale": 2**15 * G_PER_COUNT}
        yield {"type": "audio", "device": "probe", "sample_rate_hz": RATE_HZ, **layout}


@contextmanager
def replayed_file(counts, folder, _c_bridge=None):
    np.save(folder / "counts.npy", counts.T)
    reading = {"file": folder / "counts.npy", "sample_rate_hz": RATE_HZ, "scale": G_PER_COUNT}
    yield {"type": "replay", "pace": 0, **reading}
