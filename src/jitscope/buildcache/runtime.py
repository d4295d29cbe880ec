"""The cache of one process. It works with or without a recording, and reports to one if there is."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from jitscope.buildcache import folder
from jitscope.buildcache.leases import Leases
from jitscope.buildcache.manifest import Manifest
from jitscope.buildcache.store import Entry, Store, remove
from jitscope.model.errors import JitscopeError
from jitscope.recorder import session
from jitscope.recorder.adapters import Framework
from jitscope.recorder.hooks import Hooks
from jitscope.recorder.imports import ImportWatcher

# The collector's threshold during a build. Compilers make many objects and little cyclic garbage.
_RARELY = 200_000


class Runtime:
    """A framework's `caching.install(runtime, hooks)` places its hooks, once the program has imported it."""

    def __init__(self, verifying: bool) -> None:
        self.store = Store(folder.location())
        self.verifying = verifying  # build even on a hit, and `verified` the two
        self.refusal: str | None = None  # why nothing at all can be cached
        self.imports = ImportWatcher(self.failed)
        self.dace: Any = None  # DaCe's cache, for `cached_build` and for NDSL
        self.dace_rules: list[Any] = []  # how the frameworks on top of DaCe describe their objects to it
        self.leases = Leases(self.store)
        self._limit = 0
        self._grown = False
        self._warned: set[str] = set()
        try:
            self._limit = folder.size_limit()
            self.store.open()
        except JitscopeError as error:
            self._give_up("the cache folder cannot be used", str(error))
        except OSError as error:
            self._give_up("the cache folder cannot be used", self._cannot_write(error))

    def watch(self, framework: Framework) -> None:
        def start(_: ModuleType) -> None:
            name = f"jitscope.frameworks.{framework.module}.caching"
            __import__(name)
            sys.modules[name].install(self, Hooks(self, framework.title))

        self.imports.when_imported(framework.module, start)

    # Telling the user

    @property
    def is_recorded(self) -> bool:
        return session.active is not None

    def warn(self, identifier: str, message: str, lasting: bool = False) -> None:
        if identifier == "hook-missing":  # we would not see all that a build depends on
            self.refusal = "this version of the framework lacks a hook that the cache needs"
        if session.active:
            session.active.warn(identifier, message, lasting)
        elif message not in self._warned and sys.stderr:
            self._warned.add(message)
            print(f"jitscope: warning: {message}", file=sys.stderr)

    def failed(self, error: BaseException) -> None:
        """After a fault in our own code, nothing that it has gathered can be trusted."""
        message = session.describe_fault(error)
        self.refusal = "of a fault in jitscope"
        self.warn("hook-failed", message)

    def report(self, outcome: str, cause: str | None = None) -> None:
        """Give the recorded build, if there is one, its `cache`. A refusal's cause completes "not cached, because"."""
        build = session.active.builds.current if session.active else None
        if build:
            build.cache, build.discarded, build.ours = outcome, False, True
            if cause:
                build.explain(f"not cached, because {cause}" if outcome == "refused" else cause)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Time spent on the cache is a step of the recorded build."""
        finish = session.active.builds.step("load", name) if session.active else None
        try:
            yield
        finally:
            if finish:
                finish(None, None)

    # Entries

    def read(self, entry: Entry) -> bytes | None:
        payload = self.store.read(entry)
        if payload is None:
            self.warn("cache-damaged", f"The cache entry of `{entry.name}` was damaged, so it was built again.")
        return payload

    def lease(self, slot: str, manifest: Manifest) -> Callable[[], None]:
        """See `Leases.take`."""
        with self.step("waiting for another process's build"):
            return self.leases.take(self.store.path_for(slot, manifest))

    def publish(
        self, slot: str, name: str, framework: str, manifest: Manifest, payload: bytes, details: dict[str, Any]
    ) -> None:
        try:
            self.store.publish(slot, name, framework, manifest, payload, details)
            self._grown = True
        except OSError as error:
            self.warn("cache-unusable", self._cannot_write(error))

    def verified(self, entry: Entry, same: bool) -> None:
        if not same:
            remove(entry.path)
            self.warn("cache-mismatch", f"`{entry.name}` built differently from its cache entry, which was removed.")
        self.report("hit" if same else "miss", "verified against a fresh build" if same else None)

    def hurry(self) -> Callable[[], None]:
        """Collect garbage less often until the returned function is called."""
        usual = gc.get_threshold()
        if not 0 < usual[0] < _RARELY:
            return lambda: None
        gc.set_threshold(_RARELY, *usual[1:])
        return lambda: gc.set_threshold(*usual) if gc.get_threshold()[0] == _RARELY else None

    def _give_up(self, reason: str, message: str) -> None:
        self.refusal = reason
        self.warn("cache-unusable", message, lasting=True)

    def _cannot_write(self, error: OSError) -> str:
        return (
            f"Cannot write to the cache folder {self.store.root} ({error.strerror}), so builds are not being stored. "
            "Make room, or set JITSCOPE_CACHE_DIR."
        )

    def _at_exit(self) -> None:
        self.leases.thread.stop()
        if self._grown:
            self.store.prune(self._limit)

    def _forked(self) -> None:
        self.leases = Leases(self.store)


active: Runtime | None = None


def enable(frameworks: Iterable[Framework], verifying: bool = False) -> None:
    """Switch the cache on for the rest of the process."""
    global active
    if active is None:
        runtime = active = Runtime(verifying)
        atexit.register(runtime._at_exit)
        os.register_at_fork(before=lambda: runtime.leases.thread.stop(), after_in_child=runtime._forked)
        for framework in frameworks:
            if framework.cached:
                runtime.watch(framework)
