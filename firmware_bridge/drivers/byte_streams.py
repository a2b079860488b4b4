"""Reading from sockets, ports, pipes and programs without ever hanging on them."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

from firmware_bridge.errors import SourceError

SILENCE_S = 3.0
KERNEL_BUFFER_BYTES = 2**15
"""Half of what Linux gives a pipe, and a quarter of what it gives a TCP socket."""

_POLL_MS = 200
_READ_BYTES = 2**18
_TRICKLE_BYTES = 2048
_GATHER_S = 0.005
_LAST_WORDS_BYTES = 500


def read_chunks(
    descriptor: int,
    stop: Event,
    origin: str,
    first_wait_s: float = SILENCE_S,
    silence_s: float = SILENCE_S,
) -> Iterator[bytes]:
    """Raises SourceError when the stream ends, fails or falls silent."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    deadline = time.monotonic() + first_wait_s
    while not stop.is_set():
        if not poller.poll(_POLL_MS):
            if time.monotonic() > deadline:
                raise SourceError(f"{origin} is silent")
            continue
        try:
            chunk = os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            continue
        except OSError as error:
            raise SourceError(f"cannot read {origin}: {error.strerror}") from error
        if not chunk:
            raise SourceError(f"{origin} has closed")
        yield chunk
        deadline = time.monotonic() + silence_s
        if len(chunk) < _TRICKLE_BYTES:
            time.sleep(_GATHER_S)  # a trickle read byte by byte would cost a core


def whole_records(chunks: Iterable[bytes], record_bytes: int) -> Iterator[bytes]:
    held = b""
    for chunk in chunks:
        held += chunk
        if whole := len(held) - len(held) % record_bytes:
            yield held[:whole]
            held = held[whole:]


@contextmanager
def opened(path: Path) -> Iterator[int]:
    """A pipe or device, opened without waiting for a writer."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise SourceError(f"cannot open {path}: {error.strerror}") from error
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def program_output(command: Sequence[str], folder: Path | None = None) -> Iterator[int]:
    """A program's standard output. If it fails, the error holds its last words."""
    read_end, write_end = os.pipe()
    complaints = _Tail(read_end)
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=write_end,
            cwd=folder,
            start_new_session=True,
        )
    except OSError as error:
        raise SourceError(f"cannot run {command[0]}: {error.strerror}") from error
    finally:
        os.close(write_end)
    with process:
        assert process.stdout is not None
        try:
            yield process.stdout.fileno()
        except SourceError as error:
            raise SourceError(": ".join([str(error), *complaints.last_lines()[-1:]])) from error
        finally:
            # The whole group goes, or each restart of a hung script would leave its tools behind.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


class _Tail:
    """Empties a pipe until it closes, and keeps only the end, however much a program says."""

    def __init__(self, descriptor: int) -> None:
        self._end = b""
        self._thread = Thread(target=self._read, args=(descriptor,), name="stderr", daemon=True)
        self._thread.start()

    def _read(self, descriptor: int) -> None:
        while chunk := os.read(descriptor, _READ_BYTES):
            self._end = (self._end + chunk)[-_LAST_WORDS_BYTES:]
        os.close(descriptor)

    def last_lines(self) -> list[str]:
        self._thread.join(1.0)  # a program that is ending may not have said why yet
        return self._end.decode(errors="replace").strip().splitlines()
