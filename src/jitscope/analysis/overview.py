"""What a report opens on: the kind of recording, and where its time went."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from dataclasses import dataclass, field

from jitscope.analysis.groups import DISPATCH
from jitscope.model.fields import known_sum, ratio
from jitscope.model.recording import Recording
from jitscope.model.wording import duration, plural


@dataclass(frozen=True)
class Part:
    name: str
    total_s: float | None
    share: float | None  # of the wall time


@dataclass(frozen=True)
class Overview:
    command: str
    remarks: list[str]  # on the command, such as its exit status
    headline: str
    parts: list[Part] = field(default_factory=list)  # only a program's run has them
    notes: list[str] = field(default_factory=list)

    @property
    def sentence(self) -> str:
        shares = [
            f"{part.name} {duration(part.total_s)}" + ("" if part.share is None else f" ({part.share:.0%})")
            for part in self.parts
        ]
        return f"{self.headline}: {', '.join(shares)}" if shares else self.headline


def overview(recording: Recording) -> Overview:
    command = shlex.join([os.path.basename(word) for word in recording.command[:1]] + recording.command[1:])
    remarks = [f"exit status {recording.exit_status}"] * bool(recording.exit_status)
    working = sum(bool(process.frameworks) for process in recording.processes)  # CMake's launcher is Python too
    remarks += [plural(working, "process")] * (working > 1)
    if headline := _without_a_run(recording):
        return Overview(command, remarks, headline)
    notes = ["Work ran side by side, so the rows below add up to more than their share."] * recording._overlapping
    if recording._busiest_rank is not None:
        notes = [
            f"That is the time of rank {recording._busiest_rank}, the busiest. Builds and findings add up all ranks."
        ]
    return Overview(command, remarks, f"Wall time {duration(recording.wall_s)}", _parts(recording), notes)


def _parts(recording: Recording) -> list[Part]:
    """Time spent enqueueing is kept apart from that of kernels, which is unknown if none of them was timed."""
    counted = recording._counted
    timed = known_sum(kernel.total_s for kernel in counted if kernel.clock != DISPATCH)
    enqueueing = known_sum(kernel.total_s for kernel in counted if kernel.clock == DISPATCH)
    parts = {"building": recording.building_s, "kernels": timed if recording.kernels else 0.0}
    parts |= {} if enqueueing is None else {"dispatch": enqueueing}
    parts["the rest"] = recording.rest_s
    return [Part(name, seconds, ratio(seconds, recording.wall_s)) for name, seconds in parts.items()]


def _without_a_run(recording: Recording) -> str | None:
    """The headline of a sweep or of another tool's file, whose wall time cannot be split."""
    if recording.cases and not (recording.builds or recording.kernels):
        statuses = Counter(case.status for case in recording.cases)
        took = f" in {duration(recording.wall_s)}" if recording.wall_s else ""
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        return f"{plural(len(recording.cases), 'case')}{took}: {counts}"
    if recording.processes or recording.builds:
        return None
    if recording.kernels:
        return _kernels_headline(recording)
    if recording.passes:
        listed = sum(row.total_s for row in recording.passes if row.kind == "pass")
        return f"Stated total {duration(recording.wall_s)}; the passes add up to {duration(listed)}"
    return None


def _kernels_headline(recording: Recording) -> str:
    kernels = recording.kernels
    total = known_sum(kernel.total_s for kernel in kernels if kernel.clock != DISPATCH)
    counted = all(kernel.calls is not None for kernel in kernels)
    text = plural(len(kernels), "kernel")
    text += f", {plural(sum(kernel.calls or 0 for kernel in kernels), 'call')}" if counted else ""
    text += "" if total is None else f": {duration(total)} in all"
    return text + (f"; wall time {duration(recording.wall_s)}" if recording.wall_s else "")
