"""What the records share."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import field
from typing import Any, TypeVar

_Number = TypeVar("_Number", int, float)


def internal(default: Any = None) -> Any:
    """A field that is stored, but is no part of the JSON report or of the public objects."""
    return field(default=default, repr=False, metadata={"internal": True})


def known_sum(values: Iterable[_Number | None]) -> _Number | None:
    """The sum of those that are known, if any is."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def ratio(amount: float | None, per: float | None) -> float | None:
    """One divided by the other, or None if that is unknown or not finite."""
    if amount is None or not per:
        return None
    quotient = amount / per
    return quotient if math.isfinite(quotient) else None
