"""The machine that something was measured on."""

from __future__ import annotations

from dataclasses import dataclass, field

HOST = "host"  # stands for the processor where devices are named


@dataclass(kw_only=True)
class Machine:
    host: str | None = None
    system: str | None = None
    cpu: str | None = None
    cores: int | None = None  # that the process may use
    memory_bytes: int | None = None
    stream_gbyte_per_s: dict[str, float] = field(default_factory=dict)  # by device name
    settings: dict[str, str] = field(default_factory=dict)  # whatever else affects speed, such as OMP_NUM_THREADS
