"""One contract for every source."""

import os
import sys
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
from pydantic import TypeAdapter

from firmware_bridge.errors import InputError, SourceError
from firmware_bridge.sources.kinds import AnySource
from gearwatch.sampling import take
from tests import devices
from tests.machines import RATE_HZ, Machine
from tests.processes import free_port, wait_for

COUNTS = devices.to_counts(Machine(channels=3).samples(1.28))


@contextmanager
def older_iio_device(counts, folder, _c_bridge):
    with devices.iio_device(counts, folder, merged_layout=False) as settings:
        yield settings


DEVICES = [
    devices.tcp_bridge,
    devices.serial_bridge,
    devices.named_pipe,
    devices.vendor_tool,
    devices.iio_device,
    older_iio_device,
    devices.audio_device,
    devices.replayed_file,
]


def source_of(settings):
    return TypeAdapter(AnySource).validate_python(settings)


@pytest.fixture(params=DEVICES, ids=lambda device: device.__name__)
def settings(request, tmp_path, c_bridge):
    with request.param(COUNTS, tmp_path, c_bridge) as playing:
        yield playing


def test_the_chosen_channels_arrive_whole_in_order_and_in_g(settings):
    blocks = list(take(source_of(settings | {"channels": "2 1"}), 1.0))
    assert all(later.follows(earlier) for earlier, later in zip(blocks, blocks[1:], strict=False))  # noqa: RUF007
    assert {(block.sample_rate_hz, block.samples.dtype.name) for block in blocks} == {
        (RATE_HZ, "float32")
    }
    samples = np.hstack([block.samples for block in blocks])
    np.testing.assert_allclose(samples, COUNTS[[2, 1], :RATE_HZ] * devices.G_PER_COUNT, atol=1e-6)


def test_stop_ends_the_stream(settings):
    stop = threading.Event()
    with closing(source_of(settings).blocks(stop)) as blocks:
        next(blocks)
        stop.set()
        assert list(blocks) == []


@pytest.mark.parametrize(
    ("absent", "cause"),
    [
        ({"type": "tcp", "host": "127.0.0.1", "port": free_port}, "cannot connect"),
        ({"type": "serial", "port": "absent"}, "cannot open"),
        ({"type": "iio", "device": "adxl355", "sysfs_dir": "absent"}, "0 IIO devices"),
        (devices.raw_settings(COUNTS) | {"path": "absent"}, "cannot open"),
        (devices.raw_settings(COUNTS) | {"command": ["./absent"]}, "cannot run"),
        (
            devices.raw_settings(COUNTS)
            | {"command": [sys.executable, "-c", "exit('no licence')"]},
            "has closed: no licence",
        ),
    ],
)
def test_an_absent_device_is_an_error_worth_retrying(absent, cause):
    absent = {key: value() if callable(value) else value for key, value in absent.items()}
    with pytest.raises(SourceError, match=cause):
        next(source_of(absent).blocks(threading.Event()))


def test_a_missing_audio_device_lists_those_present(tmp_path):
    with (
        devices.audio_device(COUNTS, tmp_path) as settings,
        pytest.raises(SourceError, match="probe"),
    ):
        next(source_of(settings | {"device": "333D01"}).blocks(threading.Event()))


def test_iio_time_stamps_reveal_dropped_scans(tmp_path):
    with devices.iio_device(COUNTS, tmp_path, missing=[*range(3000, 4000), 9000]) as settings:
        blocks = list(take(source_of(settings), 1.0))
    assert [(b.first_sample, b.lost_samples) for b in blocks if b.lost_samples] == [(4000, 1000)]
    assert sum(block.filled_samples for block in blocks) == 1


def test_a_commands_complaints_are_not_kept_but_for_the_last():
    script = (
        "import os, sys; sys.stderr.write(10**6 * 'a warning\\n'); "
        "exit(f'{os.fstat(2).st_size // 10**6} MB kept')"
    )
    chatty = source_of(devices.raw_settings(COUNTS) | {"command": [sys.executable, "-c", script]})
    with pytest.raises(SourceError, match=r"closed: 0 MB kept$"):
        next(chatty.blocks(threading.Event()))


def test_a_misshapen_host_name_is_bad_input():
    with pytest.raises(InputError, match="no host name"):
        next(source_of({"type": "tcp", "host": "127.0..1", "port": 1}).blocks(threading.Event()))


def test_the_tools_that_a_command_has_started_end_with_it(tmp_path):
    os.mkfifo(tmp_path / "alive")
    command = ["sh", "-c", "(printf samples; exec sleep 120) 3>alive & wait"]
    source = source_of(devices.raw_settings(COUNTS) | {"command": command, "folder": tmp_path})
    with os.fdopen(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as alive:
        with closing(source.blocks(threading.Event())) as blocks:
            next(blocks)
            assert alive.read() is None
        wait_for(lambda: alive.read() == b"", "the tool to end")
