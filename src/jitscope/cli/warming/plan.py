"""What there is to warm in a recording, in which order, and what cannot be warmed."""

from __future__ import annotations

import heapq
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitscope.cli.warming.worker import Start
from jitscope.frameworks import FRAMEWORKS
from jitscope.model import causes
from jitscope.model.records import Build, Capture, Recipe, Setup

_WARMED = ("numba",)  # the frameworks whose folder has `caching/warming/replay.py`
_SERVED = {each.module: each.title for each in FRAMEWORKS if each.cached}


class Remark(NamedTuple):
    """What the user is told about one build."""

    name: str
    text: str


def usable_recipes(capture: Capture) -> list[Recipe]:
    return [recipe for recipe in capture.recipes if recipe.framework in _WARMED and not recipe.obstacle]


def unwarmable(capture: Capture) -> Iterator[Remark]:
    """The builds that have no recipe, each with the reason."""
    for recipe in capture.recipes:
        if recipe.obstacle:
            yield Remark(recipe.name, recipe.obstacle)
    for build in capture.builds:
        is_compiled = not build.failed and (build._ours or not build._uncompiled)
        if is_compiled and (reason := _why_not(build)):
            yield Remark(build.name, reason)


def _why_not(build: Build) -> str | None:
    if build.framework not in _SERVED:
        return f"the cache does not serve {build.framework}"
    if build.framework not in _WARMED:
        title = _SERVED[build.framework]
        return f"only Numba's builds can be warmed; for {title}'s, run the program and use `jitscope cache export`"
    if build._ours and build.cache != "refused":
        return None
    for kind in (causes.REFUSED, causes.LEFT_TO):  # which may follow the cause of a repeated build
        _, opening, rest = (build.cause or "").partition(kind.opening)
        if opening:
            return opening + rest
    return "it did not go through the cache"


def start_of_workers(setups: list[Setup]) -> Start:
    path = [_relocated(entry, setup) for setup in setups for entry in setup.path]
    scripts = {script for setup in setups for script in setup.scripts}
    variables = setups[0].variables if setups else {}
    return Start(list(dict.fromkeys(path)), scripts, variables)


def _relocated(entry: str, setup: Setup) -> str:
    """A folder of the recorded `sys.path`. If the program has moved, it is taken to be in the working folder."""
    recorded = os.path.normpath(os.path.join(setup.folder, entry))
    relative = os.path.relpath(recorded, setup.folder)
    script = os.path.relpath(os.path.join(setup.folder, setup.script or ""), setup.folder)
    is_script_here = not script.startswith(os.pardir) and os.path.isfile(script)
    is_within = not relative.startswith(os.pardir)
    if not os.path.exists(recorded) or (is_script_here and is_within):
        return os.path.abspath(relative)
    return recorded


class Schedule:
    """Gives out each recipe once those that it needs are done, so that no callee is compiled twice.

    The first to go is the one with the costliest chain of callers, or with `in_order` the one that the run built first.
    """

    def __init__(self, recipes: Iterable[Recipe], in_order: bool) -> None:
        self.recipes = list(recipes)
        self._positions: dict[str, int] = {}
        self._needs: list[set[int]] = []
        self._callers: dict[int, list[int]] = defaultdict(list)
        for position, recipe in enumerate(self.recipes):  # a run logs a callee before its callers
            self._needs.append({self._positions[need] for need in recipe.needs if need in self._positions})
            self._positions[recipe.id] = position
            for need in self._needs[position]:
                self._callers[need].append(position)
        self._urgency = [0.0] * len(self.recipes) if in_order else self._chain_seconds()
        self._unmet = [len(needs) for needs in self._needs]
        self._ready: list[tuple[float, int]] = []
        for position, unmet in enumerate(self._unmet):
            if not unmet:
                self._release(position)

    @property
    def ready_count(self) -> int:
        return len(self._ready)

    def take(self) -> Recipe:
        _, position = heapq.heappop(self._ready)
        return self.recipes[position]

    def finish(self, recipe: Recipe) -> None:
        for caller in self._callers[self._positions[recipe.id]]:
            self._unmet[caller] -= 1
            if not self._unmet[caller]:
                self._release(caller)

    def with_needs(self, recipe: Recipe, leaving_out: set[str]) -> list[Recipe]:
        """All that a recipe needs, in the run's order, and then the recipe itself."""
        found = {self._positions[recipe.id]}
        pending = list(found)
        while pending:
            needs = self._needs[pending.pop()] - found
            new = [need for need in needs if self.recipes[need].id not in leaving_out]
            found.update(new)
            pending += new
        return [self.recipes[position] for position in sorted(found)]

    def _release(self, position: int) -> None:
        heapq.heappush(self._ready, (-self._urgency[position], position))

    def _chain_seconds(self) -> list[float]:
        seconds = [recipe.seconds for recipe in self.recipes]
        for position in reversed(range(len(seconds))):
            seconds[position] += max((seconds[caller] for caller in self._callers[position]), default=0.0)
        return seconds
