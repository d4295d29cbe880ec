"""Stores SDFGs as pickles, which is several times faster than DaCe's JSON. The manifest pins the classes in them.

A library's SDFG is *frozen*, so that a hit need not load it. That would take longer than all the rest of the hit.
"""

from __future__ import annotations

import copyreg
import io
import pickle
import re
from typing import Any

import dace
from dace.sdfg.graph import generate_element_id
from dace.symbolic import sympy

from jitscope.buildcache.manifest import UntrackableError

_FOR_A_CALL = ("name", "arrays", "constants", "callback_mapping")
_NUMBERING = re.compile(r"(?<=[A-Za-z_])\d+")


def _the_root() -> None:
    """Stands in a pickle for the SDFG whose attributes that holds."""


def _new_symbol(kind: type, name: str, dtype: Any, assumptions: dict[str, bool]) -> Any:
    symbol = sympy.Symbol.__xnew__(kind, name, **assumptions)
    symbol.dtype = dtype
    return symbol


def _reduce_symbol(symbol: Any) -> Any:
    """DaCe's own pickle makes every symbol an integer, whereupon SymPy turns `ceiling(x)` into `x`."""
    _, assumptions = symbol.__getnewargs_ex__()
    return _new_symbol, (type(symbol), symbol.name, symbol.dtype, assumptions), {"_constraints": symbol.constraints}


def _reduce_constant(constant: Any) -> Any:
    """DaCe's own pickle of a typed constant does not load."""
    return type(constant), (constant.value, constant.dtype)


def _reducers() -> dict[type, Any]:
    reducers: dict[type, Any] = dict(copyreg.dispatch_table)
    reducers[dace.symbol] = reducers[dace.symbolic.UndefinedSymbol] = _reduce_symbol
    if hasattr(dace.symbolic, "TypedConstant"):  # since DaCe 2.0
        reducers[dace.symbolic.TypedConstant] = _reduce_constant
    return reducers


def _pickle(value: Any) -> bytes:
    """`pickle.dumps`, but with symbolic expressions coming back as they are."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _reducers()
    pickler.dump(value)
    return file.getvalue()


class _Writer(pickle.Pickler):
    """Pickles the attributes of an SDFG, without the SDFG itself, to which they refer."""

    def __init__(self, file: io.BytesIO, sdfg: Any) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._sdfg = sdfg
        self.dispatch_table = _reducers() | {type(sdfg): self._reduce}

    def _reduce(self, sdfg: Any) -> Any:
        return (_the_root, ()) if sdfg is self._sdfg else sdfg.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


class _Reader(pickle.Unpickler):
    """Unpickles those attributes for another SDFG."""

    def __init__(self, file: io.BytesIO, sdfg: Any) -> None:
        super().__init__(file)
        self._sdfg = sdfg

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _the_root.__name__):
            return lambda: self._sdfg
        return super().find_class(module, name)


class _LazySdfg(dace.SDFG):  # type: ignore[misc]
    """An SDFG that holds only what a call asks of it. Any other use turns it into the whole one."""

    def __getattribute__(self, name: str) -> Any:
        outline = object.__getattribute__(self, "_outline")
        return outline[name] if name in outline else getattr(_load_whole(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_load_whole(self), name, value)


def _load_whole(sdfg: Any) -> Any:
    object.__setattr__(sdfg, "__class__", dace.SDFG)
    del sdfg._outline
    reader = _Reader(io.BytesIO(vars(sdfg).pop("_frozen")), sdfg)
    vars(sdfg).update(reader.load() | vars(sdfg))
    return sdfg


def freeze(sdfg: Any, *more: Any) -> bytes:
    """Pickle an SDFG for `thaw`, which puts off loading it."""
    whole = io.BytesIO()
    try:
        _Writer(whole, sdfg).dump(vars(sdfg))
        outline = {name: getattr(sdfg, name) for name in _FOR_A_CALL}
        return _pickle((outline, whole.getvalue(), more))
    except Exception as error:
        raise UntrackableError(f"its SDFG cannot be stored ({error})") from None


def thaw(frozen: bytes, build_folder: str | None = None) -> tuple[Any, ...]:
    """The SDFG, and whatever was frozen with it."""
    outline, whole, more = pickle.loads(frozen)
    sdfg = object.__new__(_LazySdfg)
    if build_folder:
        outline["build_folder"] = build_folder
        object.__setattr__(sdfg, "_build_folder", build_folder)
    object.__setattr__(sdfg, "_outline", outline)
    object.__setattr__(sdfg, "_frozen", whole)
    return sdfg, *more


def dumps(sdfg: Any) -> bytes:
    """Pickle an SDFG that is going to be a part of another."""
    try:
        return _pickle(sdfg)
    except Exception as error:
        raise UntrackableError(f"its SDFG cannot be stored ({error})") from None


def loads(pickled: bytes) -> Any:
    """That SDFG again, with new ids: passes tell its parts apart by those, and one program may hold it twice."""
    sdfg = pickle.loads(pickled)
    sdfg.guid = generate_element_id(sdfg)
    for node, _ in sdfg.all_nodes_recursive():
        node.guid = generate_element_id(node)
    return sdfg


def computations(sdfg: Any) -> list[str]:
    """What an SDFG computes and moves, in a form that is equal for two parses, whose numbering may differ."""
    lines = [node.code.as_string for node, _ in sdfg.all_nodes_recursive() if isinstance(node, dace.nodes.Tasklet)]
    lines += [str(edge.data) for edge, _ in sdfg.all_edges_recursive() if isinstance(edge.data, dace.Memlet)]
    return sorted(_NUMBERING.sub("", line) for line in lines)
