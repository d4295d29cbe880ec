"""One compile's dealings with the cache: the look-up before it, and the entry after it."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numba.core.targetconfig import ConfigStack

from jitscope.buildcache.manifest import UntrackableError, changes, digest, digest_of, explain_miss
from jitscope.frameworks.numba.caching import inputs, payloads
from jitscope.frameworks.numba.caching.memory import Callee

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.buildcache.store import Entry
    from jitscope.frameworks.numba.caching.inputs import Subject
    from jitscope.frameworks.numba.caching.memory import Memory
    from jitscope.frameworks.numba.caching.objects import NumbaWalker


class Attempt:
    """Without a subject, it is a helper: compiled as a part of its caller, and stored inside its caller's code."""

    def __init__(self, runtime: Runtime, memory: Memory, subject: Subject | None) -> None:
        self.subject = subject
        self.walker: NumbaWalker | None = None
        self.callees: list[Callee] = []
        self.identity: str | None = None
        self.refusal: str | None = None
        self.entry: Entry | None = None  # the one that was loaded
        self.release: Callable[[], None] = lambda: None
        self._runtime, self._memory = runtime, memory
        self._slot = ""
        self._expected: tuple[Entry, bytes] | None = None  # while verifying

    def load(self, target_context: Any) -> Any:
        """The compile result on a hit, else None."""
        assert self.subject
        runtime = self._runtime
        inputs.prepare(self.subject)
        with runtime.step("checking the cache"):
            self._slot, self.walker = inputs.walk(self.subject, self._memory)
            payloads.name_classes(self.walker)
            self.refusal = self.refusal or self.walker.refusal
        if self.refusal:
            runtime.report("refused", self.refusal)
            return None
        manifest = self.walker.manifest
        entry = runtime.store.find(self._slot, manifest)
        if not entry:
            self.release = runtime.lease(self._slot, manifest)
            entry = runtime.store.find(self._slot, manifest)
        with runtime.step("reading the cache"):
            result, why = self._open(entry, target_context) if entry else (None, self._explain())
        runtime.report("miss" if result is None else "hit", why)
        return result

    def _explain(self) -> str | None:
        assert self.walker
        if not self._runtime.is_recorded:
            return None
        return explain_miss((each.manifest for each in self._runtime.store.variants(self._slot)), self.walker.manifest)

    def _open(self, entry: Entry, target_context: Any) -> tuple[Any, str | None]:
        """Its callees are loaded first, as a compile would have built them, and must be those that it was built on."""
        assert self.walker
        payload = self._runtime.read(entry)
        if payload is None:
            return None, "its cache entry was damaged"
        callees, code = pickle.loads(payload)
        if self._runtime.verifying:
            self._expected = entry, code
            return None, None
        for packed in callees:
            callee = Callee(*payloads.loads(packed, self.walker))
            if self._build(callee) != callee.identity:
                return None, f"`{callee.dispatcher.py_func.__name__}` has been compiled differently in this process"
        result = payloads.unpack(code, self.walker, target_context)
        self.identity, self.entry = entry.details["identity"], entry
        return result, None

    def _build(self, callee: Callee) -> str | None:
        if callee.arguments not in callee.dispatcher.overloads:
            with ConfigStack().enter(callee.flags):
                callee.dispatcher.compile(callee.arguments)
        overload = self._memory.overloads.get(callee.dispatcher, {}).get(callee.arguments)
        return overload.identity if overload else None

    def save(self, result: Any) -> None:
        if self.refusal is None or self.walker is None or not self.walker.refusal:
            try:
                with self._runtime.step("writing the cache"):
                    self._save(result)
            except UntrackableError as error:
                self._runtime.report("refused", str(error))

    def _save(self, result: Any) -> None:
        assert self.subject
        assert self.walker
        walker, runtime = self.walker, self._runtime
        if self.refusal or runtime.refusal:
            raise UntrackableError(self.refusal or runtime.refusal)
        if changed := changes(walker.manifest, inputs.walk(self.subject, self._memory)[1].manifest):
            raise UntrackableError(f"{changed[0]} during the build")
        callees = {(id(each.dispatcher), each.arguments): each for each in reversed(self.callees)}
        ordered = list(callees.values())[::-1]
        if unknown := [each.dispatcher.py_func.__name__ for each in ordered if each.identity is None]:
            raise UntrackableError(f"it calls `{unknown[0]}`, which was not cached")
        self.identity = digest(self._slot, digest_of(walker.manifest), *sorted(str(each.identity) for each in ordered))
        code = payloads.pack(result, walker)
        if self._expected:
            runtime.verified(self._expected[0], payloads.same_code(self._expected[1], result, walker))
            return
        payload = pickle.dumps((list(filter(None, map(self._pack_callee, ordered))), code))
        details = {"identity": self.identity, "signature": f"({', '.join(map(str, self.subject.arguments))})"}
        runtime.publish(self._slot, self.subject.name, "numba", walker.manifest, payload, details)

    def _pack_callee(self, callee: Callee) -> bytes | None:
        """None for a version that takes an inner function, which no other caller can come to use."""
        assert self.walker
        try:
            return payloads.dumps(tuple(callee), self.walker)
        except UntrackableError:
            return None
