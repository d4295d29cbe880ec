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

from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.request import Request
from jitscope.model.causes import Cause

AnyRequest = TypeVar("AnyRequest", bound=Request)


@dataclass(frozen=True)
class Started:
    """The build has not been looked up yet."""


@dataclass(frozen=True)
class Hit(Generic[AnyRequest]):
    """An entry has been loaded, so there is nothing to build."""

    request: AnyRequest
    path: Path  # of the entry
    result: Any


@dataclass(frozen=True)
class Miss(Generic[AnyRequest]):
    """The framework has to build, and its result will be stored."""

    request: AnyRequest
    cause: Cause | None = None  # if there was an entry: why it could not be used


@dataclass(frozen=True, kw_only=True)
class Verifying(Miss[AnyRequest]):
    """It would have been a hit, but the framework is to build, so that the two can be compared."""

    path: Path
    expected: Artifact


@dataclass(frozen=True)
class Stored:
    """The result has been handed to the store, or compared with the entry that was there."""


@dataclass(frozen=True)
class Refused:
    """The framework builds as usual, and nothing is stored."""

    reason: str  # completes "not cached, because"


@dataclass(frozen=True)
class Failed(Refused):
    """A refusal after a fault in our own code, which may have missed a part of the build."""

    reason: str = "of a fault in jitscope"


State = Started | Hit[AnyRequest] | Miss[AnyRequest] | Stored | Refused
