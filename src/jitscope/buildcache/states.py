"""The states of an `Attempt`.

Started --> Hit
        |-> Miss --> Stored
        |        `-> Refused
        `-> Refused
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from jitscope.buildcache.request import Request
from jitscope.buildcache.store import Artifact
from jitscope.model.causes import Cause

AnyRequest = TypeVar("AnyRequest", bound=Request)


@dataclass(eq=False)
class Started:
    """The build has not been looked up yet."""


@dataclass(eq=False)
class Hit(Generic[AnyRequest]):
    """An entry has been loaded, so there is nothing to build."""

    request: AnyRequest
    path: Path  # of the entry
    result: Any


@dataclass(eq=False)
class Miss(Generic[AnyRequest]):
    """The framework has to build, and its result will be stored."""

    request: AnyRequest
    cause: Cause | None = None  # if there was an entry: why it could not be used


@dataclass(eq=False, kw_only=True)
class Verifying(Miss[AnyRequest]):
    """It would have been a hit, but the framework is to build, so that the two can be compared."""

    path: Path
    expected: Artifact


@dataclass(eq=False)
class Stored:
    """The result has been handed to the store, or compared with the entry that was there."""


@dataclass(eq=False)
class Refused:
    """The framework builds as usual, and nothing is stored."""

    reason: str  # completes "not cached, because"


@dataclass(eq=False)
class Failed(Refused):
    """A refusal after a fault in our own code, which may have missed a part of the build."""

    reason: str = "of a fault in jitscope"


State = Started | Hit[AnyRequest] | Miss[AnyRequest] | Stored | Refused
