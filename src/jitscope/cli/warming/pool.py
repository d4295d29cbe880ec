"""Runs a schedule in worker processes, and outlives any of them."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Pipe, wait
from typing import Self

from jitscope.cli import process
from jitscope.cli.warming.plan import Schedule
from jitscope.cli.warming.worker import Done, Importing, Start
from jitscope.model.records import Recipe
from jitscope.model.wording import clipped, duration

# A build may take this long, plus a multiple of what it took in the recorded run.
PATIENCE_S = 120.0
SLOWDOWN = 20

_EXIT_S = 60  # for a worker's uploads and pruning
_POLL_S = 0.5
_WARNING = "jitscope: warning: "
_MAIN = "import sys; from jitscope.cli.warming.worker import serve; serve(int(sys.argv.pop()))"


class _Worker:
    """One process. It has a session of its own, so Ctrl-C reaches only the pool."""

    def __init__(self, start: Start) -> None:
        self.connection, theirs = Pipe()
        self.has: set[str] = set()  # the ids of the recipes that it has built
        self.task: list[Recipe] = []  # under way: a recipe, after those that it needs
        self.importing: str | None = None
        self.began = 0.0
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - `end` closes it
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                preexec_fn=process.parent_death_signal(),
            )
        self._send(start)

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def begin(self, task: list[Recipe]) -> None:
        self.task = task
        self.began = time.monotonic()
        self._send(task)

    def end(self, patience_s: float) -> list[str]:
        """Let it exit, or kill it. Returns the lines that it wrote to standard error."""
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience_s)
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        with self._errors:
            self._errors.seek(0)
            return self._errors.read().decode(errors="replace").splitlines()

    def _send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # it has ended, which the next read shows
            self.connection.send(message)


class Pool:
    """Up to `size` workers, which start when there is work for them."""

    def __init__(self, schedule: Schedule, start: Start, size: int) -> None:
        self.warnings: dict[str, None] = {}  # that the cache gave in any worker
        self._schedule = schedule
        self._start = start
        self._size = size
        self._workers: list[_Worker] = []
        self._failures: dict[str, str] = {}  # by the recipe's id
        self._fatal_imports: dict[str, str] = {}  # by the module's name
        self._unlike: set[str] = set()  # the ids of the recipes that came out otherwise than recorded, or were put off
        self._has_reproduced = False  # whether any came out as recorded
        self._imports_s = sum(recipe.seconds for recipe in schedule.recipes if not recipe.body)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for worker in self._workers:
            worker.connection.close()  # so that all exit side by side
        for worker in list(self._workers):
            self._retire(worker, 0 if error else _EXIT_S)

    def run(self) -> Iterator[tuple[Recipe, Done]]:
        """Each recipe as it ends."""
        while len(self._workers) < min(self._size, len(self._schedule.recipes)):
            self._workers.append(_Worker(self._start))
        while self._schedule.ready_count or self._busy():
            for recipe, done in self._hand_out() or self._collect():
                self._take_note(recipe, done)
                self._schedule.finish(recipe)
                yield recipe, done

    def _take_note(self, recipe: Recipe, done: Done) -> None:
        if done.failure:
            self._failures[recipe.id] = done.failure
        elif done.difference or done.is_put_off or self._unlike.intersection(recipe.needs):
            self._unlike.add(recipe.id)
        elif recipe.body:
            self._has_reproduced = True

    def _would_be_wasted(self, recipe: Recipe) -> bool:
        """Whether a callee seems to depend on the order of the builds. On another machine, all differ in any order."""
        return self._size > 1 and self._has_reproduced and not self._unlike.isdisjoint(recipe.needs)

    def _busy(self) -> list[_Worker]:
        return [worker for worker in self._workers if worker.task]

    def _hand_out(self) -> list[tuple[Recipe, Done]]:
        """Give work to each idle worker. Returns the recipes that none is given, since it would be of no use."""
        passed_over = []
        while self._schedule.ready_count and len(self._busy()) < self._size:
            recipe = self._schedule.take()
            if failure := self._known_failure(recipe):
                passed_over.append((recipe, Done(failure)))
            elif self._would_be_wasted(recipe):
                passed_over.append((recipe, Done(is_put_off=True)))
            else:
                worker = self._idle_worker(recipe)
                worker.begin(self._schedule.with_needs(recipe, leaving_out=worker.has))
        return passed_over

    def _known_failure(self, recipe: Recipe) -> str | None:
        failures = [*map(self._failures.get, recipe.needs), *map(self._fatal_imports.get, recipe.modules)]
        return next(filter(None, failures), None)

    def _idle_worker(self, recipe: Recipe) -> _Worker:
        """The one that has the most of the recipe's callees."""
        idle = [worker for worker in self._workers if not worker.task]
        if idle:
            return max(idle, key=lambda worker: len(worker.has.intersection(recipe.needs)))
        self._workers.append(_Worker(self._start))
        return self._workers[-1]

    def _collect(self) -> list[tuple[Recipe, Done]]:
        """Wait a moment for the workers, and return what they have ended."""
        busy = self._busy()
        wait([worker.connection for worker in busy], _POLL_S)
        ended = []
        for worker in busy:
            if done := self._outcome(worker):
                ended.append((worker.task[-1], done))
                if not done.failure:
                    worker.has.update(recipe.id for recipe in worker.task)
                worker.task = []
        return ended

    def _outcome(self, worker: _Worker) -> Done | None:
        """None while the worker is at its task."""
        has_ended = worker.status is not None  # a child of its own may keep the connection open
        try:
            while worker.connection.poll():
                message: Done | Importing = worker.connection.recv()
                if isinstance(message, Done):
                    return message
                worker.importing = message.module
        except (EOFError, ConnectionError):
            has_ended = True
        if has_ended:
            return self._crashed(worker)
        limit_s = PATIENCE_S + SLOWDOWN * (self._imports_s + sum(recipe.seconds for recipe in worker.task))
        if time.monotonic() - worker.began > limit_s:
            self._retire(worker, 0)
            return self._lost(worker, f"hung, and was stopped after {duration(limit_s)}")
        return None

    def _crashed(self, worker: _Worker) -> Done:
        lines = [line for line in self._retire(worker, _POLL_S) if line.strip()]
        status = worker.status or 0
        how = f"died of {signal.strsignal(-status)!r}" if status < 0 else f"ended with status {status}"
        return self._lost(worker, f"{how}, after printing {clipped(lines[-1], 200)!r}" if lines else how)

    def _lost(self, worker: _Worker, how: str) -> Done:
        if worker.importing is None:
            return Done(f"its worker {how}")
        failure = self._fatal_imports[worker.importing] = f"the worker that was importing `{worker.importing}` {how}"
        return Done(failure)

    def _retire(self, worker: _Worker, patience_s: float) -> list[str]:
        self._workers.remove(worker)
        lines = worker.end(patience_s)
        self.warnings |= dict.fromkeys(line for line in lines if line.startswith(_WARNING))
        return lines
