"""Keeps the values that a function or a class used at one moment, so that they can be put back for a while."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from jitscope.buildcache import bytecode, classes
from jitscope.buildcache.walker import ABSENT


class Kept(NamedTuple):
    """A place that the program can change, and what it held."""

    read: Callable[[], Any]
    write: Callable[[Any], None]
    is_same: Callable[[Any, Any], bool]
    value: Any


def is_container(value: Any) -> bool:
    kind = type(value)
    return kind in (list, dict, set) or (kind.__name__ == "ndarray" and kind.__module__ == "numpy")


def of_container(container: Any) -> Kept:
    """Shallow: the walk finds the containers within it too."""
    if type(container) not in (list, dict, set):
        write = functools.partial(container.__setitem__, ...)
        return Kept(container.copy, write, lambda a, b: a.tobytes() == b.tobytes(), container.copy())

    def refill(content: Any) -> None:
        container.clear()
        (container.extend if type(container) is list else container.update)(content)

    return Kept(container.copy, refill, lambda a, b: _identities(a) == _identities(b), container.copy())


def _identities(container: Any) -> list[int]:
    return [*map(id, container), *map(id, container.values() if type(container) is dict else ())]


def of_name(namespace: dict[str, Any], name: str) -> Kept:
    def write(value: Any) -> None:
        namespace.pop(name) if value is ABSENT else namespace.update({name: value})

    return Kept(lambda: namespace.get(name, ABSENT), write, operator.is_, namespace.get(name, ABSENT))


def _of_attribute(holder: Any, name: str) -> Kept:
    def read() -> Any:
        try:
            return vars(holder).get(name, ABSENT) if isinstance(holder, type) else getattr(holder, name)
        except ValueError:  # an empty cell
            return ABSENT

    def write(value: Any) -> None:
        delattr(holder, name) if value is ABSENT else setattr(holder, name, value)

    return Kept(read, write, operator.is_, read())


def of_subject(subject: Any) -> Iterator[Kept]:
    """The names and attributes through which a function or a class reaches values."""
    if isinstance(subject, type):
        yield from (_of_attribute(subject, name) for name, _ in classes.members(subject))
    if type(subject) is not FunctionType:
        return
    cells = dict(zip(subject.__code__.co_freevars, subject.__closure__ or (), strict=True))
    yield of_container(vars(subject))
    yield from (_of_attribute(subject, name) for name in ("__code__", "__defaults__", "__kwdefaults__"))
    for scope, name, chain in bytecode.read(subject.__code__).references:
        yield (
            kept := _of_attribute(cells[name], "cell_contents")
            if scope == "cell"
            else of_name(subject.__globals__, name)
        )
        for attribute in chain:
            if isinstance(kept.value, ModuleType):
                yield (kept := of_name(vars(kept.value), attribute))


@contextmanager
def put_back(snapshot: Iterable[Kept]) -> Iterator[None]:
    """Only what has changed is touched."""
    with ExitStack() as undo:
        for kept in snapshot:
            if not kept.is_same(now := kept.read(), kept.value):
                kept.write(kept.value)
                undo.callback(kept.write, now)
        yield
