"""A kernel given as text."""

from __future__ import annotations

import operator
import re
import shlex
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from jitscope.model.errors import JitscopeError

LANGUAGES = ("c", "opencl", "cuda")


@dataclass(frozen=True)
class Source:
    """The function `entry` in `text`, as the kernel of a `Case`. It is compiled when the case is measured.

    `language` is "c" (with OpenMP), "opencl" or "cuda". `flags` follow our own on the compiler's command line.
    On a device, `global_size` is the number of threads, by default one for each element of the first array, and
    `local_size` that of a work-group or block. Each is one number, or up to three.
    """

    text: str = field(repr=False)
    entry: str
    language: str = "c"
    _: KW_ONLY
    global_size: int | Sequence[int] | None = None
    local_size: int | Sequence[int] | None = None
    flags: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise JitscopeError(f"Source takes the code as a str, not {type(self.text).__name__}. Read the file first.")
        if not isinstance(self.entry, str) or not re.fullmatch(r"[A-Za-z_]\w*", self.entry, re.ASCII):
            raise JitscopeError(f"entry={self.entry!r} is not a function's name. Give the name alone, such as 'copy'.")
        if self.language not in LANGUAGES:
            raise JitscopeError(f"Unknown language {self.language!r}. Choose from {', '.join(LANGUAGES)}.")
        total, group = _extents("global_size", self.global_size), _extents("local_size", self.local_size)
        has_work_sizes = total or group
        if self.language == "c" and has_work_sizes:
            raise JitscopeError("C has no work sizes. Remove them, or give language='opencl' or 'cuda'.")
        if group and len(group) != (len(total) or 1):
            raise JitscopeError(f"local_size={group} needs a global_size with as many dimensions.")
        _words(self.flags)

    @property
    def _options(self) -> list[str]:
        return _words(self.flags)

    def _work_sizes(self, args: Sequence[Any]) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
        total = self.global_size or next((_elements(each) for each in args if getattr(each, "shape", ())), None)
        if not total:
            raise JitscopeError(f"{self.entry} has no array to take its number of threads from. Give global_size.")
        return _extents("global_size", total), _extents("local_size", self.local_size) or None


def _elements(array: Any) -> int:
    return int(array.numel() if hasattr(array, "numel") else array.size)


def _extents(name: str, size: Any) -> tuple[int, ...]:
    if size is None:
        return ()
    try:
        extents = tuple(map(operator.index, size if isinstance(size, Sequence) else [size]))
    except TypeError:
        extents = ()
    if not 1 <= len(extents) <= 3 or min(extents) < 1:
        raise JitscopeError(f"{name}={size!r} is not a work size. Give one to three positive integers.")
    return extents


def _words(flags: Any) -> list[str]:
    try:
        return shlex.split(flags if isinstance(flags, str) else shlex.join(flags))
    except (TypeError, ValueError):
        raise JitscopeError(f"Cannot read flags={flags!r}. Give a list of strings, such as ['-O2'].") from None
