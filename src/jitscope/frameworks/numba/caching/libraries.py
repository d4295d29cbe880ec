"""Stores a library of machine code, and loads it so that it links and can be inspected like a compiled one."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary, RuntimeLinker
from numba.core.registry import cpu_target

from jitscope.buildcache.manifest import UntrackableError
from jitscope.buildcache.request import UnusableEntryError
from jitscope.frameworks.numba.caching import symbols
from jitscope.model.causes import Cause, Kind, statement

_NO_SYMBOL = Kind("the symbol `{subject}` has not been given to LLVM")
_ENVIRONMENT = "_ZN08NumbaEnv"  # how the name of a function's environment starts
_IR_NAME = re.compile(r'[@%]"[^"]*"|[@%#!][\w.$-]+')

_known_symbols: set[str] = set()


class Code(NamedTuple):
    """A stored library."""

    name: str
    machine_code: bytes
    bitcode: bytes  # for its callers to link
    exported: list[str]  # the functions that it defines for others
    imported: list[str]  # the symbols that it needs from the process
    recursive: list[str]  # the functions that it calls through a pointer, as other versions of itself are called
    environments: list[str]
    addresses: list[str]  # the variables that `symbols` binds


def pack(library: Any) -> Code:
    """Raises `UntrackableError` if the code can only run in this process."""
    addresses = library._dynamic_globals
    if not all(each.startswith(symbols.PREFIX) for each in addresses):
        raise UntrackableError("its code holds an address that cannot be traced to a global or a closure's variable")
    name, _, (machine_code, bitcode) = library.serialize_using_object_code()
    code = Code(name, machine_code, bitcode, [], [], [], [], addresses)
    for function in library._final_module.functions:
        if function.is_declaration:
            code.imported.append(function.name)
        elif function.linkage == llvm.Linkage.external:
            code.exported.append(function.name)
    for variable in library._final_module.global_variables:
        if variable.name.startswith(RuntimeLinker.PREFIX):
            code.recursive.append(variable.name.removeprefix(RuntimeLinker.PREFIX))
        elif variable.name.startswith(_ENVIRONMENT):
            code.environments.append(variable.name)
        elif variable.is_declaration and variable.name not in addresses:
            code.imported.append(variable.name)
    if not library.codegen._rtlinker._defined.issuperset(code.recursive):
        raise UntrackableError("it is mutually recursive")
    return code._replace(imported=list(filter(_is_in_process, code.imported)))


def _is_in_process(symbol: str) -> bool:
    if symbol not in _known_symbols and llvm.address_of_symbol(symbol):
        _known_symbols.add(symbol)
    return symbol in _known_symbols


def load(code: Code) -> Any:
    """Raises `UnusableEntryError` if something that the code calls is missing, for which LLVM would abort."""
    codegen = cpu_target.target_context.codegen()
    linker = codegen._rtlinker
    for symbol in code.imported:
        if not _is_in_process(symbol):
            raise UnusableEntryError(Cause(_NO_SYMBOL, symbol))
    if not all(map(symbols.give_to_llvm, code.addresses)):
        raise UnusableEntryError(statement("it was built for another pointer or array"))
    if any(name not in linker._defined and name not in code.exported for name in code.recursive):
        raise UnusableEntryError(statement("the version of itself that it calls has been built anew"))
    if code.recursive:
        linker.scan_unresolved_symbols(_declarations(codegen, code.recursive), codegen._engine)

    library = codegen.unserialize_library((code.name, "object", (code.machine_code, code.bitcode)))
    linker._defined.update(code.exported)
    linker.resolve(codegen._engine)
    _LoadedLibrary.adopt(library, code)
    return library


def _declarations(codegen: Any, functions: list[str]) -> Any:
    """A module that declares the pointers to some functions, as the compiled one did."""
    module = codegen._create_empty_module("recursion")
    for name in functions:
        ir.GlobalVariable(module, ir.IntType(8).as_pointer(), RuntimeLinker.PREFIX + name).linkage = "external"
    return llvm.parse_assembly(str(module))


class _LoadedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A loaded library that has its LLVM IR, for `inspect_llvm` and the like."""

    @classmethod
    def adopt(cls, library: Any, code: Code) -> None:
        library.__class__ = cls
        library._empty_module = vars(library).pop("_final_module")  # which stands for the machine code in the engine
        library._exported = code.exported
        library._dynamic_globals = code.addresses
        library._compiled_object = code.machine_code
        library._disable_inspection = False

    @functools.cached_property
    def _final_module(self) -> Any:
        module = self._shared_module.clone()
        for name in self._exported:
            module.get_function(name).linkage = "external"
        return module


def normalized_ir(code: Code) -> list[str]:
    """The lines of its optimised LLVM IR, without the names and the order, which vary."""
    lines = []
    for line in str(llvm.parse_bitcode(code.bitcode)).splitlines():
        is_code_or_data = line.startswith((" ", "@"))
        holds_names = any(each in line for each in ("pickle", "missing Environment", symbols.PREFIX))
        if is_code_or_data and not holds_names:
            lines.append(_IR_NAME.sub("", line))
    return sorted(lines)
