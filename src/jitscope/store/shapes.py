"""Checks what was read from a file, so that damage is found at the door and not in a report."""

from __future__ import annotations

import json
from collections.abc import Callable
from operator import call
from typing import Any

Check = Callable[[Any], bool]

_decode = json.JSONDecoder().decode
_LARGEST = 1e40  # far above any real count of FLOPs, and far below what would overflow a float


def parse(text: str | bytes) -> Any:
    """Raises `ValueError` for anything but JSON of a depth that Python can follow."""
    try:
        return _decode(text if isinstance(text, str) else text.decode())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def text(value: Any) -> bool:
    return type(value) is str


def flag(value: Any) -> bool:
    return type(value) is bool


def integer(value: Any) -> bool:
    return type(value) is int and -(1 << 63) < value < 1 << 63


def count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def number(value: Any) -> bool:
    return type(value) in (int, float) and -_LARGEST < value < _LARGEST


def amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _LARGEST


def scalar(value: Any) -> bool:
    return value is None or type(value) in (str, bool, int, float)


def one_of(*choices: object) -> Check:
    return lambda value: value in choices


def maybe(check: Check) -> Check:
    return _text_or_none if check is text else lambda value: value is None or check(value)


def _text_or_none(value: Any) -> bool:
    return value is None or type(value) is str


def list_of(check: Check) -> Check:
    return lambda value: type(value) is list and all(map(check, value))


def values_of(check: Check, key: Check = text) -> Check:
    return lambda value: type(value) is dict and all(map(key, value)) and all(map(check, value.values()))


def row(*checks: Check) -> Check:
    return lambda value: type(value) is list and len(value) == len(checks) and all(map(call, checks, value))


def fields(**checks: Check) -> Check:
    """A missing field counts as null, and others are allowed. Where only types matter, they are checked once."""
    by_type = {name: check for name, check in checks.items() if check in (text, flag, _text_or_none)}
    others = {name: check for name, check in checks.items() if name not in by_type}
    approved: set[tuple[type, ...]] = set()

    def matches(value: Any) -> bool:
        if type(value) is not dict:
            return False
        if (types := tuple(map(type, map(value.get, by_type)))) not in approved:
            if not all(map(call, by_type.values(), map(value.get, by_type))):
                return False
            approved.add(types)
        return all(map(call, others.values(), map(value.get, others)))

    return matches


def bucket(value: Any) -> bool:
    """Of `model.histogram`."""
    return type(value) is int and 0 <= value < 2048


CHAINS = list_of(row(text, integer, count, count, amount))
MACHINE = fields(
    host=maybe(text),
    system=maybe(text),
    cpu=maybe(text),
    cores=maybe(count),
    memory_bytes=maybe(count),
    stream_gbyte_per_s=values_of(amount),
    settings=values_of(text),
)
