"""Describes this machine, and remembers its memory bandwidth."""

from __future__ import annotations

import contextlib
import json
import math
import os
import platform
import re
from pathlib import Path

from jitscope.model.machine import Machine

_VARIABLES = ("OMP_NUM_THREADS", "OMP_PROC_BIND", "OMP_PLACES", "NUMBA_NUM_THREADS", "CUDA_VISIBLE_DEVICES")
_FILES = {
    "governor": "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor",
    "transparent huge pages": "/sys/kernel/mm/transparent_hugepage/enabled",
}


def describe() -> Machine:
    settings = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    for name, path in _FILES.items():
        if text := _text(path).strip():
            chosen = re.search(r"\[(\w+)\]", text)  # as in "always [madvise] never"
            settings[name] = chosen[1] if chosen else text
    model = re.search(r"^model name\s*: (.+)$", _text("/proc/cpuinfo"), re.MULTILINE)
    return Machine(
        host=platform.node(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=model[1] if model else None,
        cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        stream_gbyte_per_s=_remembered(),
        settings=settings,
    )


def remember_stream(bandwidths: dict[str, float]) -> None:
    """`bandwidths` are in GB/s, by device name. Devices that it leaves out keep their figures."""
    path = _stream_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}")
    partial.write_text(json.dumps(_remembered() | bandwidths, indent=2))
    os.replace(partial, path)


def _remembered() -> dict[str, float]:
    with contextlib.suppress(ValueError, TypeError, AttributeError, RuntimeError):  # RuntimeError: no home folder
        found = json.loads(_text(_stream_file()))
        return {device: float(rate) for device, rate in found.items() if 0 < rate < math.inf}
    return {}


def _stream_file() -> Path:
    """One per host, since a cluster's hosts share a home folder."""
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return state / "jitscope" / f"stream-{platform.node()}.json"


def _text(path: str | Path) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(1 << 16)
    except OSError:
        return ""
