"""What a code object says, and which names it reads, without where it stands in its file."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from jitscope.buildcache.manifest import digest

_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_OPTIMIZED = 1
_ROOTS = {"LOAD_GLOBAL": "global", "LOAD_NAME": "global", "LOAD_DEREF": "cell", "LOAD_CLASSDEREF": "cell"}


class Reference(NamedTuple):
    """`physics.constants.GAIN` is the global `physics` with two attributes."""

    scope: str  # "global" or "cell"
    name: str
    attributes: tuple[str, ...]


class Reading(NamedTuple):
    """A code object with those nested in it."""

    digest: str
    references: tuple[Reference, ...]
    names: frozenset[str]  # every attribute name, and every string that could be one
    imports: tuple[str, ...]
    nested: tuple[CodeType, ...]


def read(code: CodeType) -> Reading:
    return _read(code, id(code))  # code objects that compare equal can still differ, as in 0.0 and -0.0


@lru_cache(maxsize=4096)
def _read(code: CodeType, _: int) -> Reading:
    references: list[Reference] = []
    names = {each for each in _flat(code.co_consts) if isinstance(each, str) and each.isidentifier()}
    imports, chained = [], False
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if kind == "EXTENDED_ARG":
            chained &= not instruction.is_jump_target
            continue
        if kind in (*_ATTRIBUTE, "IMPORT_FROM"):
            names.add(name)
        if kind == "IMPORT_NAME":
            imports.append(name)
        # After a jump, as in `(a if c else b).x`, the attribute may be another object's.
        chained = chained and kind in _ATTRIBUTE and not instruction.is_jump_target
        if chained:
            references[-1] = references[-1]._replace(attributes=(*references[-1].attributes, name))
        elif kind in _ROOTS:
            references.append(Reference(_ROOTS[kind], name, ()))
            chained = True
    nested = [code]
    for inner in (read(each) for each in code.co_consts if isinstance(each, CodeType)):
        references += inner.references
        names |= inner.names
        imports += inner.imports
        nested += inner.nested
    references = [each for each in references if each.scope == "global" or each.name in code.co_freevars]
    flags = code.co_flags | _OPTIMIZED  # which Numba clears when a function is called under cProfile
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, flags, code.co_name
    variables = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    content = digest(code.co_code, code.co_exceptiontable, ascii((shape, variables)), _constant(code.co_consts))
    return Reading(content, tuple(dict.fromkeys(references)), frozenset(names), tuple(imports), tuple(nested))


def _flat(constants: tuple[object, ...]) -> list[object]:
    return [leaf for each in constants for leaf in (_flat(each) if isinstance(each, tuple) else [each])]


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return read(value).digest
    if isinstance(value, tuple):
        return f"({','.join(map(_constant, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_constant, value)))}}}"
    return hex(value) if type(value) is int else ascii(value)
