"""What a code object says, and which names it reads, without where it stands in its file."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from jitscope.buildcache.manifest import digest

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_SCOPES = {"LOAD_GLOBAL": "global", "LOAD_NAME": "global", "LOAD_DEREF": "cell", "LOAD_CLASSDEREF": "cell"}
_CO_OPTIMIZED = 1


class Reference(NamedTuple):
    """A read of a name. `physics.constants.GAIN` is the global `physics` with two attributes."""

    scope: str  # "global" or "cell"
    name: str
    attributes: tuple[str, ...]


class Summary(NamedTuple):
    """What matters of a code object and of those nested in it."""

    digest: str
    references: tuple[Reference, ...]
    names: frozenset[str]  # every attribute name, and every string that could be one
    imports: tuple[str, ...]
    nested: tuple[CodeType, ...]  # with the code object itself


def summarize(code: CodeType) -> Summary:
    return _summarize(code, id(code))  # code objects that compare equal can still differ, as in 0.0 and -0.0


@lru_cache(maxsize=4096)
def _summarize(code: CodeType, _identity: int) -> Summary:
    instructions = list(dis.get_instructions(code))
    references = _references(instructions)
    names = set(_identifiers(code.co_consts))
    imports = []
    for instruction in instructions:
        if instruction.opname in (*_ATTRIBUTE_LOADS, "IMPORT_FROM"):
            names.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imports.append(instruction.argval)

    nested = [code]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner = summarize(constant)
            references += inner.references
            names |= inner.names
            imports += inner.imports
            nested += inner.nested

    from_outside = [each for each in references if each.scope == "global" or each.name in code.co_freevars]
    return Summary(_digest(code), tuple(dict.fromkeys(from_outside)), frozenset(names), tuple(imports), tuple(nested))


def _references(instructions: list[dis.Instruction]) -> list[Reference]:
    references: list[Reference] = []
    is_on_top = False  # whether the last reference's value is on top of the stack
    for instruction in instructions:
        if instruction.is_jump_target:  # as in `(a if c else b).x`, where the attribute may be either object's
            is_on_top = False
        if instruction.opname in _SCOPES:
            references.append(Reference(_SCOPES[instruction.opname], instruction.argval, ()))
            is_on_top = True
        elif is_on_top and instruction.opname in _ATTRIBUTE_LOADS:
            scope, name, attributes = references.pop()
            references.append(Reference(scope, name, (*attributes, instruction.argval)))
        elif instruction.opname != "EXTENDED_ARG":
            is_on_top = False
    return references


def _identifiers(constants: tuple[object, ...]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, tuple):
            yield from _identifiers(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


def _digest(code: CodeType) -> str:
    flags = code.co_flags | _CO_OPTIMIZED  # which Numba clears when a function is called under cProfile
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, flags, code.co_name
    variables = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return digest(code.co_code, code.co_exceptiontable, ascii((shape, variables)), _constant(code.co_consts))


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return summarize(value).digest
    if isinstance(value, tuple):
        return f"({','.join(map(_constant, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_constant, value)))}}}"
    return hex(value) if type(value) is int else ascii(value)
