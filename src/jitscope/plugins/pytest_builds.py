"""Finds out which test, fixture or module each build was for."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import pytest

from jitscope.api.live import record
from jitscope.model.records import Build, Notice


class Payer(NamedTuple):
    """What a build's time is charged to: a test, a shared fixture, or the collection of a module."""

    name: str
    shared: bool  # it is no one test's own, so no budget counts it


_OUTSIDE = Payer("start-up, and between tests", True)


def _now_s() -> float:
    """The monotonic clock, read through a function that libraries which freeze time leave alone."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class Timeline:
    """Notes when pytest moves from one thing to the next. That is all that a test costs."""

    def __init__(self) -> None:
        self._times, self._payers = [_now_s()], [_OUTSIDE]

    def payer_at(self, moment_s: float) -> Payer:
        return self._payers[max(bisect_right(self._times, moment_s) - 1, 0)]

    def _switch(self, payer: Payer) -> None:
        self._times.append(_now_s())
        self._payers.append(payer)

    @contextmanager
    def charging(self, payer: Payer) -> Iterator[None]:
        outer = self._payers[-1]
        self._switch(payer)
        try:
            yield
        finally:
            self._switch(outer)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        with self.charging(Payer(f"collecting {collector.nodeid or '.'}", True)):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        with self.charging(Payer(item.nodeid, False)):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        """Charge a shared fixture's builds to the fixture: which test needs it first is chance."""
        if fixturedef.scope == "function":
            return (yield)
        home = f" of {fixturedef.baseid}" if fixturedef.baseid not in ("", ".") else ""
        payer, teardown = Payer(f"{fixturedef.scope} fixture {fixturedef.argname}{home}", True), ExitStack()
        fixturedef.addfinalizer(teardown.close)  # finalizers run in reverse, so these two enclose the fixture's own
        try:
            with self.charging(payer):
                return (yield)
        finally:
            fixturedef.addfinalizer(lambda: teardown.enter_context(self.charging(payer)))


class Bill(NamedTuple):
    """The builds of a recorded block, each with its payer."""

    builds: list[tuple[Payer, Build]]
    warnings: list[Notice]


@contextmanager
def billed(timeline: Timeline) -> Iterator[Bill]:
    """Record a block. The bill is filled in when it ends."""
    bill = Bill([], [])
    with record() as recording:
        start_s = _now_s()
        yield bill
    for build in recording.builds:
        # A build that was entered several times goes to whoever spent the longest in it.
        begin_s, end_s, _ = max(build._spans, key=lambda span: span[1] - span[0], default=(0.0, 0.0, 0))
        bill.builds.append((timeline.payer_at(start_s + (begin_s + end_s) / 2), build))
    bill.warnings.extend(each for each in recording.warnings if each.id not in ("nothing-recorded", "untimed"))


def timeline_of(config: pytest.Config) -> Timeline:
    name = "jitscope-timeline"
    if not config.pluginmanager.has_plugin(name):
        config.pluginmanager.register(Timeline(), name)
    found = config.pluginmanager.get_plugin(name)
    assert isinstance(found, Timeline)
    return found


class Block:
    """A `billed` block that one hook opens and another closes."""

    def __init__(self, config: pytest.Config) -> None:
        self._stack = ExitStack()
        self._bill = self._stack.enter_context(billed(timeline_of(config)))

    def close(self) -> Bill:
        self._stack.close()
        return self._bill
