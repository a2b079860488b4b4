"""Python loads this into each process of the soak. It speeds the date up, and reports memory.

Only the date is quick. Timeouts and keep-alives go by the monotonic clock, which stays real.
"""

import ctypes
import json
import os
import threading
import time
from pathlib import Path

from agent.messages import asset

STARTED, SPEED, FOLDER = json.loads(os.environ["SOAK_CLOCK"])


class MallocInfo(ctypes.Structure):
    """See mallinfo(3)."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in [
            "arena",
            "ordblks",
            "smblks",
            "hblks",
            "hblkhd",
            "usmblks",
            "fsmblks",
            "uordblks",
            "fordblks",
            "keep",
        ]
    )


def report_allocated_bytes():
    """With PYTHONMALLOC=malloc, this counts Python's objects, NumPy's arrays and C's alike."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    with (Path(FOLDER) / f"{os.getpid()}.allocated").open("w", buffering=1) as file:
        while True:
            info = mallinfo()
            print(info.uordblks + info.hblkhd, file=file)
            time.sleep(0.5)


real_time = time.time
time.time = lambda: STARTED + (real_time() - STARTED) * SPEED
# A verdict is repeated by the real clock, so it has to stay valid for as long.
asset.VALID_S *= SPEED
threading.Thread(target=report_allocated_bytes, daemon=True).start()
