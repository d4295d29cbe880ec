"""Which library code may run during a build. Whatever reads files, clocks or the like may not."""

from __future__ import annotations

from jitscope.buildcache.packages import top_level

_PURE_MODULES = {"abc", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "decimal", "enum"}
_PURE_MODULES |= {"fractions", "functools", "itertools", "math", "numbers", "operator", "re", "string", "struct"}
_PURE_MODULES |= {"bisect", "heapq", "json", "textwrap", "types", "typing", "warnings"}
_IMPURE = {"open", "eval", "exec", "compile", "globals", "vars", "locals", "input", "__import__", "id", "hash", "dir"}
_IMPURE |= {"breakpoint", "load", "loadtxt", "genfromtxt", "fromfile", "memmap", "fromregex", "datetime64"}
# Ways into the state of this process, such as its addresses. These are told by name, whatever they are looked up on.
_STATEFUL = {"ctypes", "addressof", "__array_interface__", "binding", "get_cython_function_address", "__subclasses__"}
_STATEFUL |= {"get_num_threads", "get_thread_id", "get_parallel_chunksize", "threading_layer"}
_STATEFUL_MODULES = ("numpy.random", "numpy.ctypeslib", "llvmlite.binding")
_ATTRIBUTE_READERS = {"getattr", "hasattr", "attrgetter", "methodcaller"}


def is_pure(module: str, name: str, compilers: frozenset[str]) -> bool:
    """Whether a library's function depends on its arguments alone; with no name, whether the module's may.

    `compilers` are the packages, such as the framework itself, whose contents are in the manifest.
    """
    if name in _IMPURE or name in _STATEFUL or module.startswith(_STATEFUL_MODULES):
        return False
    package = top_level(module).lstrip("_")
    return package in _PURE_MODULES or package in compilers


def stateful_names(names: frozenset[str], has_unknown_modules: bool) -> list[str]:
    """Those of some attribute names that may lead to the state of the process.

    Modules are unknown if a function imports them itself, or is given them as values.
    """
    suspects = _STATEFUL
    if has_unknown_modules:
        suspects = _STATEFUL | _IMPURE | {"random"}
    return sorted(names & suspects)


def reads_any_attribute(name: str) -> bool:
    """Whether the function takes an attribute's name as a value."""
    return name in _ATTRIBUTE_READERS
