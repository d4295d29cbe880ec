"""Finds the same function in two runs: not by id, line or checkout folder, which change when nothing else does."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TypeVar

from jitscope.model.records import Build, Kernel

Item = TypeVar("Item", Build, Kernel)

_MANGLED = re.compile(r"_Z(N?)L?")
_LENGTH = re.compile(r"[0-9]{1,4}")
_BRACKETED = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)")
_DEEPEST = 30


def pairs(old: Iterable[Item], new: Iterable[Item]) -> Iterator[tuple[list[Item], list[Item]]]:
    """The rows of each function in both runs. One side is empty for a function that only the other run has."""
    before, after = _by_name(old), _by_name(new)
    for name in before | after:
        yield from _by_file(before.get(name, {}), after.get(name, {}))


def _by_name(items: Iterable[Item]) -> dict[tuple[str, str], dict[str, list[Item]]]:
    found: dict[tuple[str, str], dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        found[item.framework, item.name][item.file or ""].append(item)
    return found


def _by_file(old: dict[str, list[Item]], new: dict[str, list[Item]]) -> Iterator[tuple[list[Item], list[Item]]]:
    """Where files have functions of one name, those whose paths end most alike go together."""
    ranked = sorted((-_common_end(before, after), before, after) for before in old for after in new)
    for likeness, before, after in ranked:
        if before in old and after in new and (likeness or len(old) == len(new) == 1):
            yield old.pop(before), new.pop(after)
    yield from ((rows, []) for rows in old.values())
    yield from (([], rows) for rows in new.values())


def _common_end(first: str, second: str) -> int:
    alike = map(str.__eq__, reversed(first.split("/")), reversed(second.split("/")))
    return len(list(takewhile(bool, alike)))


def symbol_of(name: str) -> str:
    """The function's own name within a profiler's: no namespace, template, ABI tag, arguments or mangling."""
    if mangled := _MANGLED.match(name):
        return _unmangled(name, mangled.end(), nested=bool(mangled[1]))
    for _ in range(_DEEPEST):
        name = _BRACKETED.sub("", name)
    return name.strip().rpartition(" ")[2].rpartition("::")[2]


def _unmangled(name: str, position: int, nested: bool) -> str:
    """A name is its length and then itself. Tags, template arguments and parameters start with a letter."""
    found = name
    while length := _LENGTH.match(name, position):
        position = length.end() + int(length[0])
        found = name[length.end() : position]
        if not nested:
            break
        position += name.startswith("L", position)
    return found
