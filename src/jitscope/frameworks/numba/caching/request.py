"""What the cache needs to know of one Numba compile: its key, its entry, and how to load that."""

from __future__ import annotations

import pickle
from typing import TYPE_CHECKING, Any

from numba.core.targetconfig import ConfigStack

from jitscope.buildcache.manifest import UntrackableError, changes, digest, digest_of
from jitscope.buildcache.request import Request, UnusableEntryError
from jitscope.buildcache.store import Artifact
from jitscope.frameworks.numba.caching import inputs, payloads
from jitscope.frameworks.numba.caching.history import Callee
from jitscope.model.causes import Cause, Kind

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.history import History
    from jitscope.frameworks.numba.caching.inputs import Subject

_CALLEE_DIFFERS = Kind("`{subject}` has been compiled differently in this process")


class NumbaRequest(Request):
    """A compile of one signature. Its result is Numba's `CompileResult`.

    An entry holds the machine code, and names the exact callees that it was linked with.
    """

    def __init__(self, subject: Subject, history: History, callees: list[Callee]) -> None:
        self.key, self.walker = inputs.walk(subject, history)
        self.identity: str | None = None  # see `Compiled`; known once the code has been loaded or packed
        self._subject = subject
        self._history = history
        self._callees = callees  # grows during the compile

    def load(self, artifact: Artifact) -> Any:
        """Load the callees first, as a compile would have built them, and then the code."""
        packed_callees, code = pickle.loads(artifact.payload)
        for packed in packed_callees:
            callee = Callee(*payloads.loads(packed, self.walker))
            if self._identity_once_built(callee) != callee.identity:
                raise UnusableEntryError(Cause(_CALLEE_DIFFERS, callee.name))
        result = payloads.unpack(code, self.walker, self._subject.target_context)
        self.identity = artifact.details["identity"]
        return result

    def _identity_once_built(self, callee: Callee) -> str | None:
        if callee.arguments not in callee.dispatcher.overloads:
            with ConfigStack().enter(callee.flags):
                callee.dispatcher.compile(callee.arguments)
        return self._history.compiled_as(callee.dispatcher, callee.arguments).identity

    def pack(self, result: Any) -> Artifact:
        self._check_inputs_are_unchanged()
        callees = self._distinct_callees()
        for callee in callees:
            if callee.identity is None:
                raise UntrackableError(f"it calls `{callee.name}`, which was not cached")

        # Before the code is packed, which can be refused. A generator cannot be stored, but its callers can.
        linked = sorted(str(callee.identity) for callee in callees)
        self.identity = digest(self.key.slot, digest_of(self.key.manifest), *linked)

        code = payloads.pack(result, self.walker)
        signature = ", ".join(map(str, self._subject.arguments))
        details = {"identity": self.identity, "signature": f"({signature})"}
        return Artifact(pickle.dumps((self._pack_callees(callees), code)), details)

    def _check_inputs_are_unchanged(self) -> None:
        key_now, _ = inputs.walk(self._subject, self._history)
        changed = changes(self.key.manifest, key_now.manifest)
        if changed:
            raise UntrackableError(f"{changed[0]} during the build")

    def _distinct_callees(self) -> list[Callee]:
        """The first use of each, in the order of the compile."""
        first_uses: dict[tuple[int, tuple[Any, ...]], Callee] = {}
        for callee in self._callees:
            first_uses.setdefault((id(callee.dispatcher), callee.arguments), callee)
        return list(first_uses.values())

    def _pack_callees(self, callees: list[Callee]) -> list[bytes]:
        packed = []
        for callee in callees:
            try:
                packed.append(payloads.dumps(tuple(callee), self.walker))
            except UntrackableError:  # it takes an inner function, so no other caller can come to use it
                continue
        return packed

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        return self._normalized_ir(stored) == self._normalized_ir(fresh)

    def _normalized_ir(self, artifact: Artifact) -> list[str]:
        _, code = pickle.loads(artifact.payload)
        return payloads.normalized_ir(code, self.walker)
