"""How a host's clock compares with the one that all hosts share; `store/clocks.py` uses it."""

from __future__ import annotations

import os
import time


def clock_reading(descriptor: int) -> dict[str, int]:
    """From the time that the file system has given a file that has just been written."""
    written = os.fstat(descriptor).st_mtime_ns
    return {"behind": written - time.time_ns(), "whole_seconds": written % 10**9 == 0}
