"""What the records share."""

from __future__ import annotations

from dataclasses import field
from typing import Any


def internal(default: Any = None) -> Any:
    """A field that is stored, but is no part of the JSON report or of the public objects."""
    return field(default=default, repr=False, metadata={"internal": True})


def ratio(amount: float | None, per: float | None) -> float | None:
    return amount / per if amount is not None and per else None
