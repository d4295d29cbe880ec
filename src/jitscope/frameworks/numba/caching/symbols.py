"""The symbols through which stored code gets at addresses. Each process binds them to its own."""

from __future__ import annotations

import ctypes
import os
from collections import defaultdict

import llvmlite.binding as llvm

from jitscope.buildcache.manifest import digest

# How Numba names a variable that holds an address. Its own cache does not store code that has one.
NUMBAS_PREFIX = "numba.dynamic.globals."
PREFIX = NUMBAS_PREFIX + "bound."

_LENGTH = len(PREFIX + digest())

_symbols: dict[str, dict[int, str]] = defaultdict(dict)  # for each purpose, by the address
_cells: dict[str, ctypes.c_void_p] = {}  # what each symbol points to


def symbol_for(purpose: str, address: int) -> str:
    """The symbol of a variable that holds the address. Closures that differ only in a pointer share a purpose."""
    symbols = _symbols[purpose]
    if address not in symbols:
        symbols[address] = PREFIX + digest(purpose, str(len(symbols)))
        _cells[symbols[address]] = ctypes.c_void_p(address)
    return symbols[address]


def new_symbol() -> str:
    """One that no other build has."""
    return PREFIX + digest(os.urandom(16))


def bind(symbol: str, address: int) -> None:
    """Bind a symbol from `new_symbol`, unless that has been done."""
    _cells.setdefault(symbol, ctypes.c_void_p(address))


def give_to_llvm(variable: str) -> bool:
    """Bind a variable, whose name is a symbol with any suffix that LLVM has added. False if there is no such symbol."""
    cell = _cells.get(variable[:_LENGTH])
    if cell is not None:
        llvm.add_symbol(variable, ctypes.addressof(cell))
    return cell is not None
