"""Warms a recording's builds, and tells the user how that goes."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from jitscope.analysis import groups
from jitscope.api import files
from jitscope.buildcache import capacity, folder
from jitscope.buildcache.store import Store
from jitscope.cli.warming import plan
from jitscope.cli.warming.plan import Remark, Schedule
from jitscope.cli.warming.pool import Pool
from jitscope.cli.warming.worker import Done
from jitscope.model.errors import JitscopeError
from jitscope.model.records import Capture, Recipe
from jitscope.model.wording import duration, names, plural, printable
from jitscope.reports import terminal

_INTERRUPTED = 130
_CANNOT_STORE = "so builds are not being stored"  # in a worker's warning, as of a full disk


def warm(store: Store, recording: Path, size: int | None) -> int:
    """Returns the exit status, which is 1 if a build that has a recipe could not be stored."""
    capture = _load(recording)
    _check_folder(store)
    warming = _Warming(capture)
    began = time.monotonic()
    try:
        warming.run(size or capacity.chosen() or capacity.default())
    except KeyboardInterrupt:
        counts = f"{warming.warmed_count:,} of {plural(len(warming.recipes), 'build')}"
        print(f"jitscope: interrupted after {counts}. The same command goes on from there.", file=sys.stderr)
        return _INTERRUPTED

    for warning in warming.warnings:
        print(printable(warning), file=sys.stderr)
    if any(_CANNOT_STORE in warning for warning in warming.warnings):
        return 1
    print(f"Warmed {plural(warming.warmed_count, 'build')} in {duration(time.monotonic() - began)}, into {store.root}.")
    _print_remarks("Built from other inputs than in the recorded run:", warming.differences())
    _print_remarks("Could not be warmed:", [*warming.failures(), *plan.unwarmable(capture)])
    return 1 if warming.failures() else 0


def _load(path: Path) -> Capture:
    capture = files.load_capture(path)
    again = f"Record the program with `jitscope run --cache -o {path} SCRIPT`."
    if capture.format < 2:
        raise JitscopeError(f"{path} is in format {capture.format}, which does not say how to repeat a build. {again}")
    if not (capture.entries or capture.recipes or any(build._ours for build in capture.builds)):
        raise JitscopeError(
            f"No build in {path} went through the cache: it was made without --cache, or the program built nothing "
            f"that the cache serves. {again}"
        )
    ours = _series(platform.python_version())
    recorded = {_series(process.python) for process in capture.processes if "numba" in process.frameworks}
    if capture.recipes and recorded - {ours}:  # recipes hold bytecode
        theirs = printable(min(recorded - {ours}))
        raise JitscopeError(f"{path} was recorded under Python {theirs}, and this is Python {ours}. {again}")
    return capture


def _series(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _check_folder(store: Store) -> None:
    folder.size_limit()
    try:
        store.open()
    except OSError as error:
        raise JitscopeError(folder.cannot_write(store.root, error)) from None
    if not os.access(store.root, os.W_OK):
        raise JitscopeError(f"Cannot write to the cache folder {store.root}. Set JITSCOPE_CACHE_DIR to another.")


class _Warming:
    """The outcome of each recipe so far."""

    def __init__(self, capture: Capture) -> None:
        self.recipes = plan.usable_recipes(capture)
        self.warnings: dict[str, None] = {}
        self._start = plan.start_of_workers(capture.setups)
        self._outcomes: dict[str, Done] = {}

    @property
    def warmed_count(self) -> int:
        return sum(not (done.failure or done.is_put_off) for done in self._outcomes.values())

    def failures(self) -> list[Remark]:
        return [Remark(recipe.name, done.failure) for recipe, done in self._ended() if done.failure]

    def differences(self) -> list[Remark]:
        return [Remark(recipe.name, done.difference) for recipe, done in self._ended() if done.difference]

    def run(self, size: int) -> None:
        """Numba reuses what it has compiled, so a build can depend on those before it.

        If any comes out unlike the recorded one, one process therefore goes over them again in the run's order.
        """
        self._run_pass(self.recipes, size, "")
        again = [(recipe, done) for recipe, done in self._ended() if not done.failure]
        while again and again[-1][1] == Done():  # nothing in doubt comes after it
            again.pop()
        if size > 1 and again:
            self._run_pass([recipe for recipe, _ in again], 1, "in the run's order: ")

    def _run_pass(self, recipes: list[Recipe], size: int, label: str) -> None:
        pool = Pool(Schedule(recipes, in_order=size == 1), self._start, size)
        with _progress(len(recipes)) as advance, pool:
            for recipe, done in pool.run():
                self._outcomes[recipe.id] = done
                advance(printable(f"{label}{recipe.name}{_suffix(done)}"))
        self.warnings |= pool.warnings

    def _ended(self) -> list[tuple[Recipe, Done]]:
        return [(recipe, self._outcomes[recipe.id]) for recipe in self.recipes if recipe.id in self._outcomes]


def _suffix(done: Done) -> str:
    if done.failure:
        return " (failed)"
    return " (put off)" if done.is_put_off else ""


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[str], None]]:
    """On a terminal there is a progress bar, and elsewhere a line for each build."""
    screen = terminal.console(sys.stderr)
    if not screen.is_terminal:
        counts = iter(range(1, total + 1))
        yield lambda text: print(f"[{next(counts)}/{total}] {text}", file=sys.stderr, flush=True)
        return
    columns = (BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=screen, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task("importing", total=total)
        yield lambda text: bar.update(task, advance=1, description=text)


def _print_remarks(heading: str, remarks: Iterable[Remark]) -> None:
    """A line for each reason, with every build that it concerns."""
    by_text = groups.by_key(remarks, lambda remark: remark.text)
    if by_text:
        print(heading)
    for text, same in by_text.items():
        print(printable(f"  {names((remark.name for remark in same), most=len(same))}: {text}"))
