"""`pytest --jitscope`: one recording for each of pytest's processes, and a summary of who paid for the builds."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import pytest

from jitscope.analysis.groups import grouped
from jitscope.model.wording import duration, plural, printable
from jitscope.plugins.pytest_budget import describe
from jitscope.plugins.pytest_builds import Block

_PAYERS, _BUILDS = 10, 3
_OUTPUT = "jitscope"  # our key in what an xdist worker sends back


class _Charge(NamedTuple):
    payer: str
    build: str
    total_s: float
    builds: int  # 0 for work on a program that was never compiled


_Groups = list[list[_Charge]]


class Summary:
    """Records a pytest session, and lists its builds at the end."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._block: Block | None = Block(config)
        self._charges: list[_Charge] = []
        self._warnings: list[str] = []
        config.add_cleanup(self._close)

    def _close(self) -> None:
        block, self._block = self._block, None
        if block:
            bill = block.close()
            for payer, build in bill.builds:
                count = 0 if build._uncompiled else 1
                self._charges.append(_Charge(payer.name, describe(build), build.total_s, count))
            self._warnings += [f"warning [{each.id}]: {each.message}" for each in bill.warnings]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._config.pluginmanager.has_plugin("dsession"):  # xdist's workers record themselves
            self._close()

    def pytest_sessionfinish(self) -> None:
        self._close()
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output[_OUTPUT] = [list(map(tuple, self._charges)), list(map(printable, self._warnings))]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        lost = f"warning [incomplete]: Worker {node.gateway.id} crashed, so its builds are missing."
        charges, warnings = getattr(node, "workeroutput", {}).get(_OUTPUT, ([], [lost]))
        self._charges += map(_Charge._make, charges)
        self._warnings += warnings

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        title = f"jitscope: {_amount(self._charges)}" if self._charges else "jitscope: nothing was built"
        terminalreporter.section(title)
        for line in _lines(self._charges, everything=self._config.get_verbosity() > 0):
            terminalreporter.write_line(printable(line))
        for warning in dict.fromkeys(self._warnings):
            terminalreporter.write_line(printable(warning), yellow=True)


def _total(charges: list[_Charge]) -> float:
    return sum(each.total_s for each in charges)


def _count(charges: list[_Charge]) -> int:
    return sum(each.builds for each in charges)


def _amount(charges: list[_Charge]) -> str:
    return f"{plural(_count(charges), 'build')} in {duration(_total(charges))}"


def _ranked(charges: list[_Charge], field: str) -> list[list[_Charge]]:
    return sorted(grouped(charges, attrgetter(field)), key=lambda group: -_total(group))


def _lines(charges: list[_Charge], everything: bool) -> Iterator[str]:
    """A line for each payer, costliest first, with its builds below it."""
    shown, hidden = _split(_ranked(charges, "payer"), _PAYERS, everything)
    for paid in shown:
        yield f"{duration(_total(paid)):>8}  {paid[0].payer}: {plural(_count(paid), 'build')}"
        yield from _build_lines(paid, everything)
    if hidden:
        others = list(chain.from_iterable(hidden))
        rest = f"{len(hidden):,} more, with {plural(_count(others), 'build')}"
        yield f"{duration(_total(others)):>8}  {rest}; -v lists all"


def _build_lines(paid: list[_Charge], everything: bool) -> Iterator[str]:
    shown, hidden = _split(_ranked(paid, "build"), _BUILDS, everything)
    for alike in shown:
        times = f"{_count(alike):,} x " if _count(alike) > 1 else ""
        yield f"{duration(_total(alike)):>18}  {times}{alike[0].build}"
    if hidden:
        others = list(chain.from_iterable(hidden))
        yield f"{duration(_total(others)):>18}  {_count(others):,} more"


def _split(groups: _Groups, most: int, everything: bool) -> tuple[_Groups, _Groups]:
    """The groups that get a line, and the others."""
    if everything:
        return groups, []
    return groups[:most], groups[most:]
