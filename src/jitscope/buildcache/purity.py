"""Which library code may run during a build. Whatever reads files, clocks or the like may not."""

from __future__ import annotations

_PURE_MODULES = {"abc", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "decimal", "enum"}
_PURE_MODULES |= {"fractions", "functools", "itertools", "math", "numbers", "operator", "re", "string", "struct"}
_PURE_MODULES |= {"textwrap", "types", "typing", "warnings"}
_IMPURE = {"open", "eval", "exec", "compile", "globals", "vars", "locals", "input", "__import__", "id", "hash", "dir"}
_IMPURE |= {"breakpoint", "load", "loadtxt", "genfromtxt", "fromfile", "memmap", "fromregex", "datetime64"}
# Ways into the state of this process, such as its addresses. These are told by name, whatever they are looked up on.
_STATEFUL = {"ctypes", "addressof", "__array_interface__", "binding", "get_cython_function_address"}
_STATEFUL |= {"get_num_threads", "get_thread_id", "get_parallel_chunksize", "threading_layer"}
_NAME_BY_VALUE = {"getattr", "hasattr", "attrgetter", "methodcaller"}


def is_pure(module: str, name: str, compilers: frozenset[str]) -> bool:
    """`compilers` are the packages, such as the framework itself, whose contents are in the manifest."""
    package = module.partition(".")[0].lstrip("_")
    known = package in _PURE_MODULES or package in compilers
    stateful = name in _STATEFUL or module.startswith(("numpy.random", "numpy.ctypeslib", "llvmlite.binding"))
    return known and name not in _IMPURE and not stateful


def stateful_names(names: frozenset[str], imports: bool) -> list[str]:
    """What is imported inside a function cannot be resolved beforehand, so then all impure names count."""
    return sorted(names & (_STATEFUL | _IMPURE | {"random"} if imports else _STATEFUL))


def reads_any_attribute(name: str) -> bool:
    return name in _NAME_BY_VALUE
