"""One build under the cache, from the look-up to the new entry."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from jitscope.buildcache.manifest import Manifest, UntrackableError, digest, digest_of, explain_miss
from jitscope.frameworks.dace.caching import folders, headers, libraries
from jitscope.frameworks.dace.caching.sources import WHOLE

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.buildcache.store import Entry
    from jitscope.frameworks.dace.caching.reading import Preprocessed
    from jitscope.frameworks.dace.caching.values import Rule

# DaCe builds for each shape, so one slot would hold too few variants. With one per signature, a miss could not say
# that an argument changed.
_SLOTS = 8


class Attempt:
    """A manifest has a `base`, known before the build, and a rest that `complete` derives from an entry's details."""

    def __init__(self, runtime: Runtime, rules: Sequence[Rule]) -> None:
        self.runtime, self.rules = runtime, rules
        self.refusal: str | None = None
        self.base: Manifest = {}
        self.building = False  # between a failed look-up and the library
        self.parsed: bytes | None = None
        self.generated: list[Any] = []  # DaCe's `CodeObject`s
        self._name = ""
        self._slot = ""
        self._slots: list[str] = []
        self._nodes: set[str] = set()
        self._compile_began = 0.0
        self._turn: folders.Turn | None = None
        self._usual_root = ""
        self._to_verify: Entry | None = None
        self._undo: list[Callable[[], None]] = []

    @contextmanager
    def guard(self, step: str) -> Iterator[None]:
        """Whatever goes wrong in here, the program is built as usual."""
        try:
            with self.runtime.step(step):
                yield
        except UntrackableError as error:
            self.refuse(str(error))
        except OSError as error:
            self.refuse(f"a file could not be read ({error})")
        except Exception as error:
            self.runtime.failed(error)

    def refuse(self, why: str) -> None:
        self.refusal = self.refusal or why

    @property
    def obstacle(self) -> str | None:
        return self.runtime.refusal or self.refusal

    def begin(self) -> None:
        self.building = True
        self._undo.append(self.runtime.hurry())

    def end(self) -> None:
        self.building = False
        while self._undo:
            self._undo.pop()()

    # Looking up

    def look_up(self, module: str, name: str, signature: str) -> tuple[Any, Any] | None:
        """The compiled program and its parsed SDFG, if they need not be built."""
        self._name, self._slots = name, [digest("dace", module, name, str(n)) for n in range(_SLOTS)]
        self._slot = self._slots[int(digest(signature), 16) % _SLOTS]
        self._usual_root = folders.root()
        entry = self._find()
        if entry is None:
            self._undo.append(self.runtime.lease(self._slot, self.base))
            entry = self._find()
        payload = self.runtime.read(entry) if entry else None
        if payload is None or self.runtime.verifying:
            self._to_verify = entry if payload else None
            return None
        self.building = False
        try:
            found = libraries.unpack(payload, self.runtime)
        except Exception as error:
            self.building = True
            self.runtime.warn("cache-damaged", f"The cache entry of `{name}` did not load ({error}), so it was built.")
            return None
        self.runtime.report("hit")
        return found

    def complete(self, details: dict[str, Any]) -> Manifest:
        return self.base | headers.manifest(details["headers"]) | libraries.node_manifest(details["nodes"])

    def _find(self) -> Entry | None:
        for entry in self.runtime.store.variants(self._slot):
            if all(entry.manifest.get(label, "?")[0] == item[0] for label, item in self.base.items()):
                intact = self.runtime.store.read(entry, touch=False) is not None  # or its details mean nothing
                if not intact:
                    self.runtime.read(entry)  # for the warning
                elif digest_of(self.complete(entry.details)) == digest_of(entry.manifest):
                    return entry
        return None

    # What the hooks see of a build

    def parsing(self, program: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """A program is about to be preprocessed."""

    def preprocessed(self, source: Preprocessed) -> None:
        raise NotImplementedError

    def loaded(self, compiled: Any) -> None:
        raise NotImplementedError

    def expanding(self, node: Any) -> None:
        with self.guard("recording for the cache"):
            self._nodes.add(libraries.node_name(node))

    def compiling(self, turn: folders.Turn | None) -> None:
        with self.guard("recording for the cache"):
            self._compile_began, self._turn = time.time(), turn
            if turn:
                turn.compiling()

    # Storing

    def details_of(self, compiled: Any) -> dict[str, Any]:
        """Call this at once: the next build may use the same folder."""
        generated, self.generated = self.generated, []
        if not (generated and self._compile_began):
            raise UntrackableError("its code was taken from an earlier build")
        libraries.check(compiled, generated)
        began, self._compile_began = self._compile_began, 0.0
        included = headers.included(libraries.folder_of(compiled), compiled.sdfg.name, began)
        return {"headers": included, "nodes": sorted(self._nodes), "code": libraries.likeness(compiled)}

    def pack(self, compiled: Any, parsed: bytes | None) -> bytes:
        payload = libraries.pack(compiled, parsed, folders.place_of(compiled.sdfg.build_folder, self._usual_root))
        if self._turn is None:
            raise UntrackableError("its library was not built by `SDFG.compile`")
        self._turn.check()
        return payload

    def store(self, details: dict[str, Any], payload: bytes) -> None:
        if self._to_verify:
            self.runtime.verified(self._to_verify, self._to_verify.details["code"] == details["code"])
            return
        manifest = self.complete(details)
        self.runtime.report("miss", self._explain(manifest))
        self.runtime.publish(self._slot, self._name, "dace", manifest, payload, details)

    def conclude(self) -> None:
        if self.obstacle:
            self.runtime.report("refused", self.obstacle)
        self.end()

    def _explain(self, manifest: Manifest) -> str | None:
        stored = [entry.manifest for slot in self._slots for entry in self.runtime.store.variants(slot)]
        if any(digest_of(each) == digest_of(manifest) for each in stored):
            return "its entry could not be used"
        named = [_named(each) for each in stored]
        if any(digest_of(each) == digest_of(_named(manifest)) for each in named):
            return "a type, a symbol, a shared array or callback, or a value computed at compile time changed"
        return explain_miss(named, _named(manifest))


def _named(manifest: Manifest) -> Manifest:
    return {label: item for label, item in manifest.items() if label != WHOLE}
