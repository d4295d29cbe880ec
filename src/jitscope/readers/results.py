"""What the readers of profilers' and benchmark harnesses' files return."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from jitscope.model.cases import CaseResult
from jitscope.model.machine import Machine
from jitscope.model.records import Kernel, Notice
from jitscope.stats import unpaired


class Malformed(Exception):
    """The format is known, but this file cannot be trusted. The text continues "Cannot read FILE (FORMAT): "."""


@dataclass(kw_only=True)
class Results:
    kernels: list[Kernel] = field(default_factory=list)
    cases: list[CaseResult] = field(default_factory=list)
    machine: Machine | None = None
    warnings: list[Notice] = field(default_factory=list)
    complete: bool = True

    def warn(self, identifier: str, message: str) -> None:
        """Add a warning, unless there is one of its kind already."""
        if all(each.id != identifier for each in self.warnings):
            self.warnings.append(Notice(id=identifier, message=message))

    def stand_in(self, tool: str, statistic: str) -> list[str]:
        """Warn that `median_s` holds something else, and return the case's notes."""
        self.warn("not-a-median", f"{tool} gives {statistic}, which is shown in place of the median.")
        return [f"the time is {statistic}"]


def amount(value: Any) -> float:
    """A time, count or rate from a JSON file. Raises `ValueError` or `TypeError` for anything else."""
    if isinstance(value, bool) or not 0 <= float(value) < 1e30:
        raise ValueError(f"{value!r} is not a number of 0 or more")
    return float(value)


def label(value: Any) -> str:
    """Text from a JSON file, made printable: JSON can spell half a surrogate pair."""
    return str(value).encode(errors="replace").decode()


def sampled(samples_s: list[float], step_s: float = 0.0) -> dict[str, Any]:
    """The fields of a case that come from its samples. `step_s` is what those were rounded to."""
    if not samples_s:
        return {}
    fields: dict[str, Any] = {"median_s": statistics.median(samples_s) or None, "samples_s": samples_s}
    if len(samples_s) >= unpaired.FEWEST:
        low, high = unpaired.Distribution(samples_s).interval(0.5)
        fields |= {"low_s": max(low - step_s / 2, 0.0), "high_s": high + step_s / 2}
    return fields


def summarised(centre_s: float, deviation_s: float | None, count: float | None) -> dict[str, Any]:
    """The fields of a case that has only a summary. `deviation_s` over the root of `count` is the standard error."""
    count = count or 0
    if deviation_s is None or count < unpaired.FEWEST:
        return {"median_s": centre_s or None}
    margin = unpaired.Z_95 * deviation_s / math.sqrt(count)
    quartiles = max(centre_s - 0.674 * deviation_s, 0.0), centre_s + 0.674 * deviation_s  # if the times were normal
    interval = {"low_s": max(centre_s - margin, 0.0), "high_s": centre_s + margin}
    return {"median_s": centre_s or None, **interval, "_quartiles": quartiles}
