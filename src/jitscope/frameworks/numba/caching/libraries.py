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
from jitscope.frameworks.numba.caching import blas, symbols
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
    defined: list[str]  # all its functions and variables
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
    code = Code(name, machine_code, bitcode, [], [], [], [], [], addresses)
    for function in library._final_module.functions:
        _list_function(code, function)
    for variable in library._final_module.global_variables:
        _list_variable(code, variable)
    if not library.codegen._rtlinker._defined.issuperset(code.recursive):
        raise UntrackableError("it is mutually recursive")
    return code._replace(imported=list(filter(_is_in_process, code.imported)))


def _list_function(code: Code, function: Any) -> None:
    name = function.name
    if function.is_declaration:
        code.imported.append(name)
        return
    code.defined.append(name)
    if function.linkage == llvm.Linkage.external:
        code.exported.append(name)


def _list_variable(code: Code, variable: Any) -> None:
    name = variable.name
    if name.startswith(RuntimeLinker.PREFIX):
        code.recursive.append(name.removeprefix(RuntimeLinker.PREFIX))
    elif name.startswith(_ENVIRONMENT):
        code.environments.append(name)
        code.defined.append(name)
    elif not variable.is_declaration:
        code.defined.append(name)
    elif name not in code.addresses:
        code.imported.append(name)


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
    if blas.is_used_by(code.imported) and not blas.catch_up():
        raise UntrackableError(blas.FAILURE)
    if not all(map(symbols.give_to_llvm, code.addresses)):
        raise UnusableEntryError(statement("it was built for another pointer or array"))
    if any(name not in linker._defined and name not in code.exported for name in code.recursive):
        raise UnusableEntryError(statement("the version of itself that it calls has been built anew"))
    if code.recursive:
        linker.scan_unresolved_symbols(_declarations(codegen, code.recursive), codegen._engine)

    library = _LoadedLibrary(codegen, code)
    linker._defined.update(code.exported)
    linker.resolve(codegen._engine)
    return library


def _declarations(codegen: Any, functions: list[str]) -> Any:
    """A module that declares the pointers to some functions, as the compiled one did."""
    module = codegen._create_empty_module("recursion")
    for name in functions:
        ir.GlobalVariable(module, ir.IntType(8).as_pointer(), RuntimeLinker.PREFIX + name).linkage = "external"
    return llvm.parse_assembly(str(module))


class _LoadedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A library of machine code. Its LLVM IR is read when a caller links it, or for `inspect_llvm` and the like."""

    def __init__(self, codegen: Any, code: Code) -> None:
        super().__init__(codegen, code.name)
        self._code = code
        self.enable_object_caching()
        self._set_compiled_object(code.machine_code)
        self._finalize_final_module()
        codegen._engine._defined_symbols.update(code.defined)

        self._empty_module = vars(self).pop("_final_module")  # which stands for the machine code in the engine
        del self._shared_module
        self._compiled_object = code.machine_code
        self._dynamic_globals = code.addresses
        self._disable_inspection = False

    @functools.cached_property
    def _shared_module(self) -> Any:
        return llvm.parse_bitcode(self._code.bitcode)

    @functools.cached_property
    def _final_module(self) -> Any:
        module = self._shared_module.clone()
        for name in self._code.exported:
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
