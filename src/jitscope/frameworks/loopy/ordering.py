"""Tells whether two kernels are the same but for an order, as when they were made by going through a set."""

from __future__ import annotations

import re
from collections.abc import Iterable
from hashlib import sha1
from typing import Any

import loopy as lp
from loopy.symbolic import IdentityMapper

# Generated names are numbered in the order of their making: `insn`, `insn_0`, `_pt_temp_3_dim0`.
_NUMBERING = re.compile(r"(?<=\w)_\d+(?![^\W_])")
_WORD = re.compile(r"[\w.]+|\S")
_INDEX = re.compile(r"\[[^][]*\]")
_ACTION_FIELDS = ("assignees", "expression", "code")
_FIXED_FIELDS = ("name", "options", "target", "tags", "state", "index_dtype")


class _SortTerms(IdentityMapper):  # type: ignore[misc]
    def map_sum(self, expression: Any) -> Any:
        terms = map(self.rec, expression.children)
        return type(expression)(tuple(sorted(terms, key=_unnumbered)))

    map_product = map_sum


def reordered(old: Any, new: Any) -> str | None:
    """What is in another order, such as "statements", if two kernels or translation units differ in nothing else."""
    old_kernels, new_kernels = _kernels(old), _kernels(new)
    if old_kernels.keys() != new_kernels.keys():
        return None
    found = [
        _reordered(old_kernels[name], kernel) for name, kernel in new_kernels.items() if old_kernels[name] != kernel
    ]
    return found[0] if found and all(found) else None


def retransformed(old: Any, new: Any) -> bool:
    """Whether two kernels have the same arguments and, but for indices, statements, and other loop transformations."""
    old_kernels, new_kernels = _kernels(old), _kernels(new)
    if len(new_kernels) != 1 or old_kernels.keys() != new_kernels.keys():
        return False
    (before,), (after,) = old_kernels.values(), new_kernels.values()
    if before.args != after.args or before.applied_iname_rewrites == after.applied_iname_rewrites:
        return False
    return _without_indices(before) == _without_indices(after)


def _without_indices(kernel: Any) -> list[str]:
    actions = [[getattr(each, field, "") for field in _ACTION_FIELDS] for each in kernel.instructions]
    return sorted(_INDEX.sub("", " ".join(map(_unnumbered, action))) for action in actions)


def _kernels(unit: Any) -> dict[str, Any]:
    if isinstance(unit, lp.LoopKernel):
        return {unit.name: unit}
    return {name: each.subkernel for name, each in unit.callables_table.items() if hasattr(each, "subkernel")}


def _reordered(old: Any, new: Any) -> str | None:
    if len(old.instructions) != len(new.instructions):
        return None
    if any(getattr(old, field) != getattr(new, field) for field in _FIXED_FIELDS):
        return None
    old_parts, new_parts = _parts(old), _parts(new)
    changed = [what for what in new_parts if sorted(old_parts[what]) != sorted(new_parts[what])]
    if changed == ["statements"] and _compute_the_same(old, new):
        return "statements"
    if changed:
        return None
    old_targets, new_targets = _targets(old), _targets(new)
    if old_targets != new_targets and sorted(old_targets) == sorted(new_targets):  # such as `u_0` and `u_1`
        return "statements"
    if old_parts["statements"] == new_parts["statements"] and _statements(old) != _statements(new):
        return "terms"
    return next((what for what in new_parts if old_parts[what] != new_parts[what]), None)


def _parts(kernel: Any) -> dict[str, list[str]]:
    """The kernel's lists as text, each in its order. The terms of sums and products are sorted."""
    sort_terms = _SortTerms()
    return {
        "statements": [_statement(each.with_transformed_expressions(sort_terms)) for each in kernel.instructions],
        "arguments": [_variable(each) for each in kernel.args],
        "temporaries": [_variable(each) for each in kernel.temporary_variables.values()],
        "domains": [_words([each]) for each in kernel.domains],
        "loops": sorted(_words([name, *each.tags]) for name, each in kernel.inames.items()),
        "rules": [_unnumbered(each) for each in kernel.substitutions.values()],
        "assumptions": [_words([kernel.assumptions])],
        "preambles": [str(each) for each in kernel.preambles],
        "priorities": sorted(map(_unnumbered, kernel.loop_priority)),
    }


def _compute_the_same(old: Any, new: Any) -> bool:
    """Whether each output gets the same value, in another order. pytato copies a value that an earlier output has."""
    values = _values(old)
    return bool(values) and _targets(old) != _targets(new) and values == _values(new)


def _values(kernel: Any) -> dict[str, str] | None:
    """A digest of what each output is computed from, or None unless each variable is assigned by one statement."""
    sort_terms = _SortTerms()
    values: dict[str, str] = {}
    for instruction in kernel.instructions:
        if not isinstance(instruction, lp.Assignment) or instruction.predicates:
            return None
        (name,) = instruction.assignee_var_names()
        if name in values:
            return None
        target, expression = str(instruction.assignee), str(sort_terms(instruction.expression))
        loops = [word for word in _WORD.findall(target) if word in instruction.within_inames]
        known = values | {loop: f"${position}" for position, loop in enumerate(loops)}
        index = _spelled_out(target.removeprefix(name), known)
        value = _spelled_out(expression, known)
        if value[1:] == index and value[0] in values.values():  # a copy
            values[name] = value[0]
        else:
            values[name] = sha1(ascii((index, value)).encode(), usedforsecurity=False).hexdigest()
    return {name: value for name, value in values.items() if name in kernel.arg_dict}


def _spelled_out(text: str, known: dict[str, str]) -> list[str]:
    return [known.get(word) or _unnumbered(word) for word in _WORD.findall(text)]


def _targets(kernel: Any) -> list[str]:
    return [str(each.assignee_var_names()) for each in kernel.instructions]


def _statements(kernel: Any) -> list[str]:
    return [_statement(each) for each in kernel.instructions]


def _statement(instruction: Any) -> str:
    action = [getattr(instruction, field, "") for field in _ACTION_FIELDS]
    context = [*instruction.within_inames, *instruction.depends_on, *instruction.predicates]
    return f"{type(instruction).__name__} {[_unnumbered(each) for each in action]} {_words(context)}"


def _variable(variable: Any) -> str:
    return _unnumbered([getattr(variable, field, None) for field in ("name", "dtype", "shape", "dim_tags")])


def _words(things: Iterable[object]) -> str:
    """The words of things whose own order means nothing, sorted."""
    return " ".join(sorted(word for thing in things for word in _WORD.findall(_unnumbered(thing))))


def _unnumbered(thing: object) -> str:
    text = " ".join(map(str, thing)) if isinstance(thing, (tuple, list)) else str(thing)
    return _NUMBERING.sub("", text)
