"""Pickles a result for its entry, or refuses the build."""

from __future__ import annotations

import pickle
from typing import Any

from jitscope.buildcache.manifest import UntrackableError


def pickled(value: Any) -> bytes:
    """Raises `UntrackableError`."""
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise UntrackableError(f"it cannot be stored ({error})") from None
