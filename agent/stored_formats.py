"""What is kept between runs, each file with its version. A newer release's is left alone."""

import base64
import json
import sqlite3
import zlib
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Floats


def _pack(values: Floats) -> dict[str, Any]:
    data = base64.b64encode(zlib.compress(values.astype("<f4").tobytes(), 1)).decode()
    return {"shape": values.shape, "data": data}


def _unpack(given: Any) -> Floats:
    if isinstance(given, np.ndarray):
        return given.astype(np.float32)
    try:
        content = zlib.decompress(base64.b64decode(given["data"]))
    except zlib.error as error:
        raise ValueError(str(error)) from error
    return np.frombuffer(content, "<f4").astype(np.float32).reshape(given["shape"])


Packed = Annotated[Floats, PlainValidator(_unpack), PlainSerializer(_pack)]
"""An array in JSON, as deflated bytes in base64. Its digits would be larger and far slower."""


def open_database(path: Path | None, version: int, tables: str) -> sqlite3.Connection:
    """For one process only. With no path it is in memory. Raises sqlite3.Error and InputError."""
    database = sqlite3.connect(path or ":memory:", check_same_thread=False, timeout=0)
    try:
        # Small pages make each commit small, which spares the flash. An exclusive lock needs no
        # shared-memory file, so a full disk can still be read.
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 2048; PRAGMA journal_mode = WAL;"
        )
        (found,) = database.execute("PRAGMA user_version").fetchone()
        _require_known(path, found, version)
        if found == 0:
            database.executescript(f"BEGIN; {tables} PRAGMA user_version = {version}; COMMIT;")
    except BaseException:
        database.close()
        raise
    return database


def read_json(path: Path, version: int) -> dict[str, Any]:
    """Raises InputError, or ValueError if it is damaged."""
    try:
        saved = json.loads(path.read_bytes())
        _require_known(path, saved["format_version"], version)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (KeyError, TypeError) as error:
        raise ValueError("it has no format_version") from error
    return dict(saved)


def write_json(path: Path, version: int, content: dict[str, Any]) -> None:
    """Raises InputError."""
    text = json.dumps({"format_version": version, **content}, separators=(",", ":"))
    write_atomically(path, text.encode())


def _require_known(path: Path | None, found: int, version: int) -> None:
    if found > version:
        raise InputError(f"{path} was written by a newer gearwatch; upgrade to open it")
