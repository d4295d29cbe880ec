"""Rates as shares of what the memory can deliver."""

from __future__ import annotations

from jitscope.model.cases import CaseResult
from jitscope.model.fields import ratio
from jitscope.model.machine import HOST
from jitscope.model.records import Capture, Kernel


def add_shares(capture: Capture) -> None:
    """Give each kernel and case its `stream_share`.

    The bandwidth is known only for the machine that made the recording, so a job on several hosts gets no shares.
    """
    machine = capture.machine
    if machine is None or any(process.host != machine.host for process in capture.processes):
        return
    rows: list[Kernel | CaseResult] = [*capture.kernels, *capture.cases]
    for row in rows:
        device = row.device or (HOST if row.clock == "host" else "")
        row.stream_share = ratio(row.gbyte_per_s, machine.stream_gbyte_per_s.get(device))
