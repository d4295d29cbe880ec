"""Keeps the FLOPs and bytes of a stored program's kernels. Only a recorded run counts them, and that takes long."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import toolchain
from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import Input, digest
from jitscope.buildcache.request import Key
from jitscope.recorder.kernels import Work

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.loopy.caching.programs import Program

Warn = Callable[[str, str], None]

_MOST_SIZES = 64  # that are kept for one kernel


class Counts:
    """What is known of one program's kernels. It has an entry beside the program's, whose last writer wins."""

    def __init__(self, runtime: Runtime, program: Program) -> None:
        self.program = program
        self._runtime = runtime

    def origin(self, name: str, warn: Warn) -> _Origin:
        """Raises KeyError if the program has no such kernel."""
        if name not in self.kernels:
            counter = self.counter(name, warn)
            self.kernels[name] = {"identity": counter.identity, "size_names": counter.size_names, "work": {}}
        return _Origin(self, name, warn)

    def counter(self, name: str, warn: Warn) -> Any:
        from jitscope.frameworks.loopy.work import WorkCounter

        return WorkCounter(self._scheduled, self.program.entrypoint, name, warn)

    def store(self) -> None:
        if not self._runtime.refusal:
            self._runtime.publish(self._key, {}, Artifact(json.dumps(self.kernels).encode(), {}))

    @functools.cached_property
    def kernels(self) -> dict[str, Any]:
        artifact = self._runtime.read_companion(self._key)
        return dict(json.loads(artifact.payload)) if artifact else {}

    @functools.cached_property
    def _scheduled(self) -> Any:
        return self.program.load_scheduled()

    @property
    def _key(self) -> Key:
        name = f"{self.program.entrypoint} (FLOPs and bytes)"
        manifest = toolchain.basics() | {"the way of counting": Input(_counting_code())}
        return Key("loopy", name, digest("counts", self.program.identity), manifest)


class _Origin:
    """An `Origin` that counts only what no earlier run has."""

    framework = "loopy"

    def __init__(self, counts: Counts, name: str, warn: Warn) -> None:
        self._counts, self._name, self._warn = counts, name, warn
        self.identity: str = counts.kernels[name]["identity"]
        self.size_names = tuple(map(sys.intern, counts.kernels[name]["size_names"]))
        self._warnings: list[tuple[str, ...]] = []  # of the count under way

    def count_work(self, size: tuple[int, ...]) -> Work:
        known = self._counts.kernels[self._name]["work"]
        counted = known.get(str(size))
        if counted is None:
            counted = self._count(size)
            if len(known) < _MOST_SIZES:
                known[str(size)] = counted
                self._counts.store()
        for identifier, message in counted["warnings"]:
            self._warn(identifier, message)
        return Work(*counted["figures"])

    def _count(self, size: tuple[int, ...]) -> dict[str, Any]:
        self._warnings.clear()
        work = self._counter.count_work(size)
        return {"figures": [work.flops, work.bytes, work.footprint, work.estimated], "warnings": list(self._warnings)}

    @functools.cached_property
    def _counter(self) -> Any:
        return self._counts.counter(self._name, lambda *warning: self._warnings.append(warning))


@functools.cache
def _counting_code() -> str:
    folder = Path(__file__).parents[1]
    return digest(*(toolchain.file_digest(folder / f"{name}.py") for name in ("work", "operations", "points")))
