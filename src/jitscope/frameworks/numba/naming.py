"""Copies a Numba function under another name, which is then the name in its machine code."""

from __future__ import annotations

import contextlib
import inspect
from types import CellType, CodeType, FunctionType
from typing import Any


def renamed(dispatcher: Any, name: str, **options: Any) -> Any:
    """A dispatcher for the CPU or for CUDA with the same code, options and declared signatures.

    It never uses Numba's cache, which would hand back the old name or store the new one for the original.
    """
    function = _copy(dispatcher.py_func, name, dispatcher)
    settings = {"locals": dict(dispatcher.locals)} if hasattr(dispatcher, "locals") else {}
    copy = type(dispatcher)(
        function,
        targetoptions=dispatcher.targetoptions | options,
        pipeline_class=dispatcher._compiler.pipeline_class,
        **settings,
    )
    for used in _globals_that_are(dispatcher, function):
        function.__globals__[used] = copy
    for cell in function.__closure__ or ():
        if _holds(cell, dispatcher):
            cell.cell_contents = copy
    if not dispatcher._can_compile:
        for overload in dispatcher.overloads.values():
            copy.compile(overload.signature)
        copy.disable_compile()
    return copy


def renamed_ufunc(ufunc: Any, name: str) -> Any:
    """The same for what `@vectorize` makes."""
    function = _copy(ufunc._dispatcher.py_func, name, ufunc)
    copy = type(ufunc)(function, identity=ufunc.identity, targetoptions=dict(ufunc.targetoptions))
    # NumPy takes the first loop that the arguments can be cast to.
    for overload in ufunc._dispatcher.overloads.values():
        copy.add(overload.signature)
    if ufunc._frozen:
        copy.disable_compile()
    return copy


def _copy(function: Any, name: str, owner: Any) -> Any:
    """Wherever the function refers to its `owner`, the copy has a variable of its own, so that it can call itself."""
    namespace = dict(function.__globals__) if _globals_that_are(owner, function) else function.__globals__
    cells = tuple(CellType(owner) if _holds(cell, owner) else cell for cell in function.__closure__ or ())
    copy = FunctionType(function.__code__, namespace, name, function.__defaults__, cells)
    copy.__qualname__, copy.__module__ = name, function.__module__
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _globals_that_are(value: Any, function: Any) -> list[str]:
    return [name for name in _names(function.__code__) if function.__globals__.get(name) is value]


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _holds(cell: CellType, value: Any) -> bool:
    with contextlib.suppress(ValueError):  # an empty cell
        return cell.cell_contents is value
    return False


def compile_for(dispatcher: Any, args: tuple[Any, ...]) -> Any:
    """What calling a CPU dispatcher would run, without running it. TypeError if no declared signature fits."""
    from numba.core.dispatcher import OmittedArg

    signature = inspect.signature(dispatcher.py_func)
    given = signature.bind(*args).arguments
    values = [
        given.get(name, () if each.kind is each.VAR_POSITIONAL else OmittedArg(each.default))
        for name, each in signature.parameters.items()
    ]
    if dispatcher._can_compile:
        entry = dispatcher._compile_for_args(*values)
        return next(each for each in dispatcher.overloads.values() if each.entry_point is entry)
    kinds = tuple(map(dispatcher.typeof_pyval, values))
    declared = [each.signature for each in dispatcher.overloads.values()]
    chosen = dispatcher.typingctx.resolve_overload(dispatcher.py_func, declared, kinds, {})
    if chosen is None:
        raise TypeError(f"it is declared for {' and '.join(str(each.args) for each in declared)}, not {kinds}")
    return dispatcher.overloads[chosen.args]


def object_file(library: Any) -> bytes:
    """Numba keeps no object file unless it caches, so its last step is repeated, on a copy of the module."""
    return bytes(library.codegen._tm.emit_object(library._final_module.clone()))


def idle_like(dispatcher: Any, count: int) -> Any:
    """A CPU function of `count` arguments that is dispatched in the same way, and does nothing."""
    function = eval(f"lambda {', '.join(f'a{index}' for index in range(count))}: None")
    nogil = dispatcher.targetoptions.get("nogil", False)
    return type(dispatcher)(function, targetoptions={"nopython": True, "nogil": nogil})
