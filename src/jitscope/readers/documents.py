"""A JSON document among other output."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from jitscope.readers.results import Malformed, Results
from jitscope.readers.text import without_colour

_START = re.compile(r'^[ \t]*+(?=\{\s*+")', re.MULTILINE)
_MOST_STARTS = 50
_AGAIN = "Write the file again, and let the tool finish."


def read(text: str, keys: tuple[str, ...], convert: Callable[[Any], Results]) -> Results | None:
    """Convert the document that has all of `keys` at some depth, if there is one."""
    marks = [re.compile(rf'"{each}"\s*+:') for each in keys]
    if not all(mark.search(text) for mark in marks):
        return None
    text, end, found = without_colour(text), 0, []
    for start in islice((each.end() for each in _START.finditer(text) if each.end() >= end), _MOST_STARTS):
        try:
            document, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise Malformed(f"its JSON is cut off or damaged ({error}). {_AGAIN}") from None
        if all(mark.search(text, start, end) for mark in marks):
            found.append(document)
    if len(found) > 1:
        raise Malformed(f"it holds {len(found)} runs, one after the other. Put each in a file of its own.")
    try:
        return convert(found[0]) if found else None
    except KeyError as error:
        raise Malformed(f"an entry lacks {error}, or has it where jitscope knows no such value. {_AGAIN}") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise Malformed(f"an entry is not what the tool writes ({str(error)[:100]}). {_AGAIN}") from None
