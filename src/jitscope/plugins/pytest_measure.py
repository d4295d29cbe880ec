"""The `measure` fixture, and the list of its results."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

import jitscope
from jitscope.model.wording import duration, figure, printable
from jitscope.plugins.pytest_builds import Payer, timeline_of

if TYPE_CHECKING:
    from jitscope.bench.case import Case
    from jitscope.model.cases import CaseResult


def measured(item: pytest.Item, case: Case, options: dict[str, Any]) -> CaseResult:
    """Measure a case for a test. One that differs from its reference fails the test."""
    __tracebackhide__ = True
    try:
        # Measuring compiles a copy of some kernels, to give it a name of its own.
        with timeline_of(item.config).charging(Payer(f"measuring in {item.nodeid}", True)):
            result: CaseResult = jitscope.measure(case, **options)
    except jitscope.Skip as reason:
        pytest.skip(str(reason))
    if result.status != "ok":
        pytest.fail(printable(f"The case is {result.status}: {result.message}"))
    item.user_properties.append(("jitscope", _describe(result)))
    return result


def _describe(result: CaseResult) -> str:
    facts = [f"{duration(result.median_s)} ({duration(result.low_s)} to {duration(result.high_s)})"]
    facts += [f"{figure(rate)} {unit}" for rate, unit in _rates(result) if rate is not None]
    return "; ".join([f"{result.name} {', '.join(facts)}", *result.notes])


def _rates(result: CaseResult) -> list[tuple[float | None, str]]:
    return [(result.gbyte_per_s, "GB/s"), (result.gflop_per_s, "GFLOP/s")]


def summarise(results: list[tuple[str, object]], terminalreporter: Any) -> None:
    terminalreporter.section("jitscope: median times, with 95% intervals")
    for test, text in sorted(results, key=lambda each: each[0]):
        terminalreporter.write_line(printable(f"{test}: {text}"))
