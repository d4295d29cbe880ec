"""The cache of one process: its store, its leases, and the frameworks' hooks. It needs no recording."""

from __future__ import annotations

import atexit
import os
import sys
from _thread import _local
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING

from jitscope.buildcache import folder, garbage, layers, pruning, reporting, start
from jitscope.buildcache.entries import Artifact, DamagedEntryError
from jitscope.buildcache.leases import Leases
from jitscope.buildcache.states import Failed
from jitscope.buildcache.store import Store
from jitscope.model.errors import JitscopeError
from jitscope.recorder import session
from jitscope.recorder.faults import describe_fault, is_interruption
from jitscope.recorder.forks import at_fork
from jitscope.recorder.hooks import Hooks
from jitscope.recorder.imports import ImportWatcher

if TYPE_CHECKING:
    from pathlib import Path

    from jitscope.buildcache.backends import Backend, Rule
    from jitscope.buildcache.manifest import Manifest
    from jitscope.buildcache.remote.client import Remote
    from jitscope.buildcache.request import Key
    from jitscope.buildcache.shelves import Shelf
    from jitscope.recorder.adapters import Framework


class _Thread(_local):
    def __init__(self) -> None:
        self.fault_handlers: list[Callable[[], None]] = []  # one for each build under way, the innermost last


class Runtime:
    """What all the builds of a process share. Each one goes through it in an `Attempt`."""

    def __init__(self, verifying: bool = False) -> None:
        self.store = Store(folder.location(), self._failed_to_read)
        self.store.listeners.append(reporting.note_entry)
        self.leases = Leases(self.store)
        self.verifying = verifying  # build even on a hit, and compare the two
        self.refusal: str | None = None  # why nothing at all can be cached
        self.imports = ImportWatcher(self._failed_to_install)
        self.backends: dict[str, Backend] = {}
        self.rules: dict[str, list[Rule]] = defaultdict(list)  # for each backend
        self.fault_listeners: list[Callable[[], None]] = []  # called at each fault in a hook, on its thread
        self._thread = _Thread()
        self._watched: set[str] = set()  # the frameworks' modules
        self._size_limit = 0
        self._has_grown = False
        self._is_forked = False
        self._printed: set[str] = set()
        self._folder_fault: str | None = None  # the warning about an own folder that cannot be read or used
        self.remote = self._open_remote()
        self._open_layers()
        self._open_folder()

    def watch(self, framework: Framework) -> None:
        """Have the framework's `caching.install` place its hooks, once the program has imported the framework."""

        def install(_: ModuleType) -> None:
            with garbage.collected_rarely():
                start.caching_package(framework).install(self, Hooks(self, framework.title))

        if framework.module in self._watched:
            return
        self._watched.add(framework.module)
        start.watch_dependency(self, framework)
        self.imports.when_imported(framework.module, install)

    def publish(self, key: Key, discovered: Manifest, artifact: Artifact) -> None:
        """Add an entry, or warn that the folder cannot take it."""
        if self._is_worker():
            self._prune()
        try:
            self.store.publish(key, discovered, artifact)
        except OSError as error:
            if is_interruption(error):
                raise
            self.warn("cache-unusable", self._folder_fault or folder.cannot_write(self.store.root, error))
        else:
            self._has_grown = True
            if self.remote:
                self.remote.upload(self.store.path_for(key.slot, key.manifest, discovered))

    def withdraw(self, path: Path) -> bool:
        """Have the next run build an entry that it would have loaded. Returns False if that cannot be arranged."""
        if self.store.shelves == [self.store.own] and not self.remote:
            self.store.discard(path)
            return not self.store.has(path)
        try:
            self.store.withdraw(path)
        except OSError as error:
            if is_interruption(error):
                raise
            return False
        return True

    def read_companion(self, key: Key) -> Artifact | None:
        """An entry that is read outside an `Attempt`. The remote store is asked only once a build has missed here."""
        if self.verifying:
            return None
        path = self.store.path_for(key.slot, key.manifest, {})
        try:
            artifact = self.store.read(path)
            if artifact is None and self.remote and self.remote.is_in_use:
                artifact = self.remote.fetch(path)
        except DamagedEntryError:  # it is replaced once there is something to store
            return None
        if artifact:
            self.store.mark_used(path)
        return artifact

    # Warnings and faults

    def warn(self, identifier: str, message: str, lasting: bool = False) -> None:
        """Warn in the recording, or else once on standard error."""
        if identifier == "hook-missing":  # we would not see all that a build depends on
            self.refusal = "this version of the framework lacks a hook that the cache needs"
        if session.active:
            session.active.warn(identifier, message, lasting)
        elif message not in self._printed and sys.stderr:
            self._printed.add(message)
            print(f"jitscope: warning: {message}", file=sys.stderr)

    def warn_of_fault(self, error: BaseException) -> None:
        self.warn("hook-failed", describe_fault(error))

    def failed(self, error: BaseException) -> None:
        """Deal with an exception from one of our hooks. It costs the build that this thread is in, and no other."""
        if self._thread.fault_handlers:
            self._thread.fault_handlers[-1]()
        for listener in self.fault_listeners:
            listener()
        self.warn_of_fault(error)

    @contextmanager
    def faults_going_to(self, handler: Callable[[], None]) -> Iterator[None]:
        """Call `handler` if a hook fails on this thread, unless it does so within a build that is further in."""
        handlers = self._thread.fault_handlers
        handlers.append(handler)
        try:
            yield
        finally:
            handlers.remove(handler)

    def _failed_to_install(self, error: BaseException) -> None:
        """With only some of its hooks in place, the cache would miss a part of every build."""
        self.refusal = Failed.reason
        self.warn_of_fault(error)

    # The folder, its layers and the remote store

    def _open_remote(self) -> Remote | None:
        if not os.environ.get("JITSCOPE_CACHE_REMOTE", "").strip():
            return None
        from jitscope.buildcache.remote.client import Remote

        try:
            return Remote(self.store, lambda message: self.warn("cache-remote", message))
        except JitscopeError as error:
            self.warn("cache-remote", str(error), lasting=True)
            return None

    def _open_layers(self) -> None:
        for place in layers.places():
            try:
                self.store.shelves.append(layers.open_layer(place))
            except JitscopeError as error:
                self.warn("cache-layer", str(error), lasting=True)

    def _open_folder(self) -> None:
        """Layers serve without it, as in a read-only container. Its fault is then told only if there is a miss."""
        try:
            self._size_limit = folder.size_limit()
            self.store.open()
            return
        except JitscopeError as error:
            self._folder_fault = str(error)
        except OSError as error:
            self._folder_fault = folder.cannot_write(self.store.root, error)
        self.store.shelves.remove(self.store.own)
        if not self.store.shelves and not self.remote:
            self.refusal = "the cache folder cannot be used"
            self.warn("cache-unusable", self._folder_fault, lasting=True)

    def _failed_to_read(self, shelf: Shelf, error: OSError) -> None:
        if shelf is self.store.own:
            self._folder_fault = folder.cannot_read(shelf.place, error)
            self.warn("cache-unusable", self._folder_fault)
        else:
            self.warn("cache-layer", layers.unreadable(shelf.place, error))

    # The life of the process

    def before_fork(self) -> None:
        self.leases.thread.stop()

    def in_parent(self) -> None:
        self.leases.keep_renewing()

    def in_child(self) -> None:
        self._is_forked = True
        self.leases = Leases(self.store)
        if self.remote:
            self.remote.forked()

    def at_exit(self) -> None:
        self.leases.thread.stop()
        if self.remote:
            self.remote.at_exit()
            self._has_grown |= self.remote.is_in_use
        if self._has_grown:
            self._prune()

    def _is_worker(self) -> bool:
        """Whether this process is likely to end without its exit handlers, as a pool's workers do."""
        parent_process = getattr(sys.modules.get("multiprocessing"), "parent_process", lambda: None)
        return self._is_forked or parent_process() is not None

    def _prune(self) -> None:
        try:
            if self.store.is_own_in_use:
                pruning.prune_if_full(self.store.own, self._size_limit)
        except OSError as error:  # which a look-up has reported, if it matters
            if is_interruption(error):
                raise


active: Runtime | None = None


def enable(frameworks: Iterable[Framework], verifying: bool = False) -> Runtime:
    """Switch the cache on for these frameworks, for the rest of the process."""
    global active
    if active is None:
        active = Runtime(verifying)
        atexit.register(active.at_exit)
        at_fork(active, before="before_fork", after_in_parent="in_parent", after_in_child="in_child")
    for framework in frameworks:
        if framework.cached:
            active.watch(framework)
    return active
