"""The text of stencils and GTScript functions. GT4Py parses what is in the file now, whatever Python imported."""

from __future__ import annotations

import ast
import inspect
import textwrap
import weakref
from typing import Any, NamedTuple

from gt4py.cartesian.utils import meta


class _Found(NamedTuple):
    """A function's text, and where it was found."""

    lines: list[str]  # of the whole file. Python makes a new list when it sees that the file has changed.
    start: int
    text: str


_found: weakref.WeakKeyDictionary[Any, _Found] = weakref.WeakKeyDictionary()


def text_of(function: Any) -> str:
    """What GT4Py's `get_source` returns, without tokenising the function again to find where it ends."""
    try:
        lines, start = inspect.findsource(inspect.unwrap(function))
    except OSError:  # it may have been made with `exec`, and carry its text
        return str(meta.get_source(function))
    known = _found.get(function)
    if known is None or known.lines is not lines or known.start != start:
        known = _found[function] = _Found(lines, start, meta.get_source(function))
    return known.text


def called_names(function: Any) -> set[str]:
    """The names that a function calls, such as "ppm.limit"."""
    tree = ast.parse(textwrap.dedent(text_of(function)))
    return {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
