"""What a framework supplies to have a build cached: its key, what to store, and how to load that."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import Manifest
from jitscope.model.causes import Cause


class Key(NamedTuple):
    """Where a build's entry is filed, and what the build depends on."""

    framework: str
    name: str  # of the function, for people
    slot: str  # a digest. The entries in one slot are the variants of one function.
    manifest: Manifest  # the inputs that are known before the build
    related_slots: Sequence[str] = ()  # whose entries may explain a miss too


class UnusableEntryError(Exception):
    """An entry is intact and has the right manifest, but does not fit this process."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(str(cause))
        self.cause = cause


class Request(ABC):
    """One build that a framework asks the cache for. Its result is whatever the framework's compiler makes.

    Making a request, and any of its methods, may raise `UntrackableError` to have the build refused.
    """

    key: Key
    takes_lease = True  # so that other processes wait for this build, and do not repeat it

    def discovered(self, artifact: Artifact) -> Manifest:
        """The inputs that only building reveals, such as included headers, as they are now. The artifact names them."""
        return {}

    def built_with(self, artifact: Artifact) -> Manifest:
        """The same inputs, as the build that has just been packed found them."""
        return self.discovered(artifact)

    @abstractmethod
    def pack(self, result: Any) -> Artifact:
        """Turn a fresh build's result into what is stored."""

    @abstractmethod
    def load(self, artifact: Artifact) -> Any:
        """Turn what was stored into a result again, or raise `UnusableEntryError`."""

    @abstractmethod
    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        """Whether two builds made the same code, for `jitscope cache verify`."""
