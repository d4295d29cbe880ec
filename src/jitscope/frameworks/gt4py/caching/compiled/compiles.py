"""The job that compiles one stencil and stores it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jitscope.buildcache import leases, reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.jobs import Ending, Job
from jitscope.frameworks.gt4py.caching.compiled import headers
from jitscope.frameworks.gt4py.caching.compiled.recipes import SCRATCH, Recipe, output_of
from jitscope.frameworks.gt4py.caching.compiled.request import Built, StencilRequest
from jitscope.recorder import session
from jitscope.recorder.faults import is_interruption

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime

_MOST_RUNS = 3  # of a compiler that is killed each time
_BLOCKED_S = 1.0  # after which a job that waits for another process lets the queue think again
_POLL_S = 0.05
_WAITING = "waiting for another process's build"

# What is sent to a whole job or terminal. A shell script that dies of a signal has the status 128 + its number.
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_INTERRUPTED = {status for number in _SIGNALS for status in (-number, 128 + number)}
_SAYS_INTERRUPTED = re.compile(rb"(Interrupt|Terminated) signal terminated|due to signal (2|15)\b")
_SAYS_NO_MEMORY = re.compile(rb"Killed|due to signal 9\b|out of memory|memory exhausted|Cannot allocate memory")


class Origin(NamedTuple):
    """The stencil that a compile is for."""

    description: str  # its name and its place, for messages
    sources: Path  # where the user can read the generated code
    build_info: dict[str, float] | None  # in which GT4Py gives the program its times


class _CommandError(Exception):
    def __init__(self, program: str, status: int, output: bytes) -> None:
        super().__init__(f"{program} ended with status {status}")
        self.output = output
        self.ending = Ending.DONE
        if status in _INTERRUPTED or _SAYS_INTERRUPTED.search(output):
            self.ending = Ending.INTERRUPTED
        elif status == -signal.SIGKILL or _SAYS_NO_MEMORY.search(output):
            self.ending = Ending.OUT_OF_MEMORY


class Compile(Job):
    """Ends with a `library` or an `error`. Its time goes to the build that this thread is in when it is made."""

    def __init__(
        self, runtime: Runtime, attempt: Attempt[StencilRequest], request: StencilRequest, recipe: Recipe, of: Origin
    ) -> None:
        self.recipe = recipe
        self.library: bytes | None = None
        self.error: str | None = None
        self.defining_thread = threading.get_ident()
        self._runtime = runtime
        self._attempt = attempt
        self._request = request
        self._origin = of
        self._lease = runtime.store.path_for(request.key.slot, request.key.manifest, {}).with_suffix(".lease")
        self._session, self._build = session.active, reporting.current_build()
        self._process: subprocess.Popen[bytes] | None = None
        self._runs = 0

    def is_blocked(self) -> bool:
        return leases.seems_held(self._lease)

    def stop(self) -> None:
        if process := self._process:
            process.terminate()

    def run(self) -> Ending:
        with self._within_build():
            try:
                return self._run()
            except _CommandError as error:
                if error.ending is not Ending.DONE and self._runs < _MOST_RUNS:
                    return error.ending
                self._fail(str(error), error.output)
            except Exception as error:  # such as a full disk, or a compiler that is gone
                if is_interruption(error):
                    raise
                self._fail(str(error), b"")
            return Ending.DONE

    @contextlib.contextmanager
    def _within_build(self) -> Iterator[None]:
        finish = None
        if self._session and self._build:
            finish = self._session.builds.enter(self._build, "load", "checking the cache")
        try:
            yield
        finally:
            if finish:
                finish(None, RuntimeError(self.error) if self.error else None)

    def _run(self) -> Ending:
        if self.is_blocked() and not self._wait_briefly():
            return Ending.BLOCKED
        with self._holding_lease():
            self.library = self._stored_meanwhile() or self._compile_and_store()
        return Ending.DONE

    # Other processes

    def _wait_briefly(self) -> bool:
        """Whether the other process has let go of the lease by then."""
        deadline = time.monotonic() + _BLOCKED_S
        with reporting.step(_WAITING):
            while self.is_blocked():
                if time.monotonic() > deadline:
                    return False
                time.sleep(_POLL_S)
        return True

    @contextlib.contextmanager
    def _holding_lease(self) -> Iterator[None]:
        with reporting.step(_WAITING), contextlib.suppress(OSError):  # a folder that is full is reported in storing
            self._runtime.leases.wait_for(self._lease)
        try:
            yield
        finally:
            self._runtime.leases.release(self._lease)

    def _stored_meanwhile(self) -> bytes | None:
        if self._request.is_forced or self._runtime.verifying:
            return None
        with Attempt[StencilRequest](self._runtime, quiet=True) as attempt:
            hit = attempt.look_up(lambda: self._request)
        if hit is None:
            return None
        reporting.Outcome().hit()
        built: Built = hit.result
        return built.library

    # The compiler

    def _compile_and_store(self) -> bytes:
        self._runs += 1
        scratch = tempfile.mkdtemp(prefix="jitscope-")
        try:
            return self._compile_in(scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _compile_in(self, scratch: str) -> bytes:
        for name, content in self.recipe.generated.items():
            Path(scratch, name).write_bytes(content)
        commands = [[word.replace(SCRATCH, scratch) for word in command] for command in self.recipe.commands]
        rules = [Path(scratch, f"{number}.d") for number in range(len(commands) - 1)]
        began = time.time()
        with self._timing_the_compiler():
            for command, rule in zip(commands, rules, strict=False):
                self._call([*command, "-MD", "-MF", str(rule)], scratch)
            self._call(commands[-1], scratch)
        library = Path(output_of(commands[-1])).read_bytes()
        texts = [rule.read_text(errors="surrogateescape") for rule in rules if rule.exists()]
        words = [word for command in commands for word in command]
        self._request.compiled(headers.of_compile(texts, words, self.recipe.environment, scratch), began)
        self._attempt.store(Built(self.recipe.generated, library))
        return library

    @contextlib.contextmanager
    def _timing_the_compiler(self) -> Iterator[None]:
        start = time.perf_counter()
        finish = self._session.passes.tool("c++", "compile", "C++ compiler")() if self._session else None
        try:
            yield
        finally:
            if finish:
                finish(None, None)
            if (info := self._origin.build_info) is not None:
                info["build_time"] = info.get("build_time", 0.0) + time.perf_counter() - start

    def _call(self, command: list[str], scratch: str) -> None:
        """Run a command, and pass on its warnings in one piece. They go through a file: an orphan could hold a pipe."""
        Path(output_of(command)).parent.mkdir(parents=True, exist_ok=True)
        folder = self._request.folder if os.path.isdir(self._request.folder) else scratch
        log = Path(scratch, "output.txt")
        with log.open("wb") as file:
            self._process = subprocess.Popen(
                command, cwd=folder, env=self.recipe.environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        status = self._process.wait()
        output = log.read_bytes().replace(os.fsencode(scratch), os.fsencode(self._origin.sources))
        if status != 0:
            raise _CommandError(command[0], status, output)
        _write_error(output)

    def _fail(self, reason: str, output: bytes) -> None:
        self.error = f"error: the stencil {self._origin.description} did not compile: {reason}"
        heading = os.fsencode(f"In the stencil {self._origin.description}, {reason}\n")
        _write_error(heading + output)


def _write_error(output: bytes) -> None:
    """Write where the compiler itself would have. `sys.stderr` may be swapped by another thread at this moment."""
    with contextlib.suppress(OSError):
        while output:
            output = output[os.write(2, output) :]
