"""Keeps SymPy's verdicts on whether a condition is always true or always false.

`simplify` asks that of every branch in a program, and each answer depends on nothing but the condition's text.
"""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING, Any

from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.interception import intercept
from jitscope.buildcache.manifest import digest
from jitscope.buildcache.request import Key
from jitscope.frameworks.dace.caching import settings

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

_MOST_KEPT = 20_000
_WORTH_STORING_S = 0.2


class Verdicts:
    """The verdicts of this process and of earlier ones. They share one entry, whose last writer wins."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: dict[str, bool] = {}  # by the question, the most recently asked last
        self._key: Key | None = None  # once the entry has been read
        self._unstored_s = 0.0  # what the verdicts that it lacks have cost

    def install(self, hooks: Hooks) -> None:
        point = "dace.transformation.passes.lift_trivial_if:_trivial_cond_check_cached"
        intercept(hooks, point, self._is_always, optional=True)
        hooks.wrap("dace.sdfg.sdfg:SDFG.simplify", "the cache", self._read, self._store)

    def _is_always(self, original: Any, condition: str, value: bool, /) -> bool:
        question = f"{value} {condition}"
        verdict = self._known.pop(question, None)
        if verdict is None:
            start = time.perf_counter()
            verdict = original(condition, value)
            self._unstored_s += time.perf_counter() - start
        self._known[question] = verdict
        return verdict

    def _read(self, *_: object, **__: object) -> None:
        if self._key is not None:
            return
        key = self._key = Key("dace", "the verdicts on conditions", digest("dace conditions"), settings.packages())
        if self._runtime.refusal:
            return
        if artifact := self._runtime.read_companion(key):
            self._known |= json.loads(artifact.payload)

    def _store(self, *_: object) -> None:
        if self._key is None or self._runtime.refusal or self._unstored_s < _WORTH_STORING_S:
            return
        self._unstored_s = 0.0
        latest = dict(list(self._known.items())[-_MOST_KEPT:])
        self._runtime.publish(self._key, {}, Artifact(json.dumps(latest).encode(), {}))
