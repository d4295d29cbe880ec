"""Finds if/elif/else chains. GT4Py has no else: it gives each branch a mask, and each condition a second one."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator
from typing import Any

from jitscope.frameworks.gt4py.passes import size_of

MANY = 4  # masks, which is what if/elif/else takes

_DEF = re.compile(r"\s*def\b")
_IF = re.compile(r"\s*(el)?if\b")


def chains(stencil: Any, definition: Any, externals: dict[str, Any]) -> Iterator[list[object]]:
    """For each chain in a gtir stencil: file, line, branches, masks, and its share of the stencil's nodes."""
    for loop in stencil.vertical_loops:
        for chain in _chains(loop.body):
            masks = sum(2 if each.false_branch else 1 for each in chain)
            if masks < MANY:
                continue
            branches = len(chain) + 1 if chain[-1].false_branch else len(chain)
            file, line = _locate(chain, definition, externals)
            yield [file, line, branches, masks, size_of(chain[0]) / size_of(stencil)]


def _is_if(statement: Any) -> bool:
    return hasattr(statement, "true_branch")


def _elif_of(statement: Any) -> Any:
    """The `if` that is all of a statement's `else`, or None."""
    rest = statement.false_branch
    if rest and len(rest.body) == 1 and _is_if(rest.body[0]):
        return rest.body[0]
    return None


def _chains(statements: list[Any]) -> Iterator[list[Any]]:
    for statement in statements:
        if not _is_if(statement):
            yield from _chains(getattr(statement, "body", None) or getattr(statement, "block", None) or [])
            continue
        chain = [statement]
        while (following := _elif_of(chain[-1])) is not None:
            chain.append(following)
        yield chain
        for branch in [each.true_branch for each in chain] + [chain[-1].false_branch]:
            if branch:
                yield from _chains(branch.body)


def _locate(chain: list[Any], definition: Any, externals: dict[str, Any]) -> tuple[str, int]:
    """The file and line of a chain.

    Its lines count from the start of a function, and an inlined one does not say which, so see where they fit.
    """
    offsets = [each.loc.line - 1 for each in chain if each.loc]
    functions = [definition, *(each for each in externals.values() if hasattr(each, "_gtscript_"))]
    for function in functions:
        code = function.__code__
        last_line = max(line or 0 for *_, line in code.co_lines())
        own = range(code.co_firstlineno, last_line + 1)
        text = {line: linecache.getline(code.co_filename, line) for line in own}
        # A stencil's lines count from its `def`, and those of an inlined function from its decorator.
        start = next((line for line in own if function is definition and _DEF.match(text[line])), own.start)
        if offsets and all(_IF.match(text.get(start + offset, "")) for offset in offsets):
            return code.co_filename, start + offsets[0]
        used = getattr(function, "_gtscript_", {}).get("nonlocals", {}).values()
        functions += [each for each in used if hasattr(each, "_gtscript_") and each not in functions]
    return definition.__code__.co_filename, definition.__code__.co_firstlineno
