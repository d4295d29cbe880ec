"""The `build_budget` marker."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from jitscope.frameworks import FRAMEWORKS
from jitscope.model.records import Build
from jitscope.model.wording import duration, plural, printable
from jitscope.plugins.pytest_builds import Block, timeline_of
from jitscope.recorder import session
from jitscope.reports.terminal import location

_USAGE = "Write @pytest.mark.build_budget(builds=2), (seconds=1.5) or both."
_MOST_LISTED = 10


class Budgets:
    """Records each marked test from its set-up to the end of its call."""

    def __init__(self, config: pytest.Config) -> None:
        self._block: Block | None = None
        timeline_of(config)
        # The hooks stay in place between the tests, or each would forget what the earlier ones built, and with that
        # the causes of rebuilds. Unlike `record`, this leaves the environment of unmarked tests alone.
        unread_log = os.path.join(os.devnull, f"pytest-{id(self)}")
        session.join(unread_log, FRAMEWORKS)
        config.add_cleanup(lambda: session.leave(unread_log))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, Any]:
        if item.get_closest_marker("build_budget"):
            self._block = Block(item.config)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        marker = item.get_closest_marker("build_budget")
        if not (marker and self._block):
            return (yield)
        limits = _limits(marker)
        result = yield
        bill = self._block.close()
        for warning in bill.warnings:
            if warning.id in ("hook-failed", "hook-missing", "not-started"):
                item.warn(pytest.PytestWarning(f"The build budget may have missed builds. {warning.message}"))
        if problem := _overrun([build for payer, build in bill.builds if not payer.shared], *limits):
            pytest.fail(problem, pytrace=False)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, Any]:
        block, self._block = self._block, None
        if block:  # still open if the test failed or was skipped
            block.close()
        return (yield)


def _limits(marker: pytest.Mark) -> tuple[float | None, float | None]:
    given = dict(zip(["builds"], marker.args, strict=False)) | dict(marker.kwargs)
    if len(given) != len(marker.args) + len(marker.kwargs) or not given.keys() <= {"builds", "seconds"}:
        pytest.fail(f"build_budget takes `builds` and `seconds`, and nothing else. {_USAGE}", pytrace=False)
    limits = [value for value in given.values() if value is not None]
    if not limits or not all(isinstance(each, int | float) and each >= 0 for each in limits):
        pytest.fail(f"build_budget needs a number, 0 or more. {_USAGE}", pytrace=False)
    return given.get("builds"), given.get("seconds")


def _overrun(builds: list[Build], most: float | None, most_s: float | None) -> str | None:
    """The message for a test that is over budget. Set-up is left out of the seconds: it falls to whichever is first."""
    compiled = [build for build in builds if not build._uncompiled]
    spent_s = sum(build.total_s - build.stages["setup"] for build in builds)
    problems = []
    if most is not None and len(compiled) > most:
        problems.append(f"{plural(len(compiled), 'build')}, over its budget of {most:g}")
    if most_s is not None and spent_s > most_s:
        problems.append(f"{duration(spent_s)} of building, over its budget of {most_s:g} s")
    if not problems:
        return None
    lines = [f"  {duration(build.total_s):>8}  {describe(build)}" for build in builds[:_MOST_LISTED]]
    if len(builds) > _MOST_LISTED:
        lines.append(f"  and {len(builds) - _MOST_LISTED:,} more")
    return "\n".join([f"This test needed {', and '.join(problems)}:", *lines])


def describe(build: Build) -> str:
    """A build in one line, with its cause."""
    facts = [build.framework, location(build.file, build.line)]
    if build.cache == "hit":
        facts.append("from a cache")
    text = f"{build.name} ({', '.join(filter(None, facts))})"
    if build.cause:
        text += f": {build.cause}"
    return printable(text)
