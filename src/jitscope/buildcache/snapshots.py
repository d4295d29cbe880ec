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

_BUILTIN_CONTAINERS = (list, dict, set)


class Snapshot(NamedTuple):
    """A place that the program can change, and what it held."""

    read: Callable[[], Any]
    write: Callable[[Any], None]
    is_same: Callable[[Any, Any], bool]
    value: Any


def is_container(value: Any) -> bool:
    """Whether `of_container` can take it."""
    kind = type(value)
    is_array = kind.__name__ == "ndarray" and kind.__module__ == "numpy"
    return is_array or kind in _BUILTIN_CONTAINERS


def of_container(container: Any) -> Snapshot:
    """A shallow snapshot of a list, a dict, a set or an array. The walk finds the containers within it too."""
    if type(container) in _BUILTIN_CONTAINERS:
        return Snapshot(container.copy, functools.partial(_refill, container), _has_same_items, container.copy())
    return Snapshot(container.copy, functools.partial(container.__setitem__, ...), _has_same_bytes, container.copy())


def _refill(container: Any, content: Any) -> None:
    container.clear()
    if type(container) is list:
        container.extend(content)
    else:
        container.update(content)


def _has_same_items(first: Any, second: Any) -> bool:
    return _identities(first) == _identities(second)


def _identities(container: Any) -> list[int]:
    identities = list(map(id, container))
    if type(container) is dict:
        identities += map(id, container.values())
    return identities


def _has_same_bytes(first: Any, second: Any) -> bool:
    return bool(first.tobytes() == second.tobytes())


def of_name(namespace: dict[str, Any], name: str) -> Snapshot:
    """A snapshot of what a name is bound to."""

    def read() -> Any:
        return namespace.get(name, ABSENT)

    def write(value: Any) -> None:
        if value is ABSENT:
            del namespace[name]
        else:
            namespace[name] = value

    return Snapshot(read, write, operator.is_, read())


def _of_attribute(holder: Any, name: str) -> Snapshot:
    def read() -> Any:
        if isinstance(holder, type):
            return vars(holder).get(name, ABSENT)
        try:
            return getattr(holder, name)
        except ValueError:  # an empty cell
            return ABSENT

    def write(value: Any) -> None:
        if value is ABSENT:
            delattr(holder, name)
        else:
            setattr(holder, name, value)

    return Snapshot(read, write, operator.is_, read())


def of_subject(subject: Any) -> Iterator[Snapshot]:
    """Snapshots of the names and attributes through which a function or a class reaches values."""
    if isinstance(subject, type):
        for name, _ in classes.members(subject):
            yield _of_attribute(subject, name)
    elif type(subject) is FunctionType:
        yield of_container(vars(subject))
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            yield _of_attribute(subject, name)
        yield from _of_references(subject)


def _of_references(function: FunctionType) -> Iterator[Snapshot]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for scope, name, attributes in bytecode.summarize(function.__code__).references:
        if scope == "cell":
            snapshot = _of_attribute(cells[name], "cell_contents")
        else:
            snapshot = of_name(function.__globals__, name)
        yield snapshot
        for attribute in attributes:
            if isinstance(snapshot.value, ModuleType):
                snapshot = of_name(vars(snapshot.value), attribute)
                yield snapshot


@contextmanager
def put_back(snapshots: Iterable[Snapshot]) -> Iterator[None]:
    """Give each place its old value within the block. Only what has changed is touched."""
    with ExitStack() as undo:
        for snapshot in snapshots:
            current = snapshot.read()
            if not snapshot.is_same(current, snapshot.value):
                snapshot.write(snapshot.value)
                undo.callback(snapshot.write, current)
        yield
