"""Stores a library of machine code, and loads it so that it links and can be inspected like a compiled one."""

from __future__ import annotations

import functools
import re
import weakref
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.codegen import CodeLibrary, JITCodeLibrary, RuntimeLinker
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from jitscope.buildcache.manifest import UntrackableError
from jitscope.buildcache.request import UnusableEntryError
from jitscope.frameworks.numba.caching import postponed, symbols
from jitscope.model.causes import Cause, Kind, statement

_NO_SYMBOL = Kind("the symbol `{subject}` has not been given to LLVM")
_ENVIRONMENT = "_ZN08NumbaEnv"  # how the name of a function's environment starts
# The names in LLVM IR, and the addresses within Numba's names for generated functions.
_IR_NAME = re.compile(r'[@%]"[^"]*"|[@%#!][\w.$-]+|(?<=[_ ]0x)[0-9a-f]{6,}')

_known_symbols: set[str] = set()
_waiting: weakref.WeakSet[LoadedLibrary] = weakref.WeakSet()  # whose machine code may not have been loaded yet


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
    needs_runtime: bool = False  # whether it calls into Numba's runtime library, and not into a copy of that


def pack(library: Any) -> Code:
    """Raises `UntrackableError` if the code can only run in this process."""
    addresses = library._dynamic_globals if library.has_dynamic_globals else []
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
    from_process = list(filter(_is_in_process, code.imported))
    needs_runtime = any(each.upper().startswith("NRT_") for each in code.imported if each not in from_process)
    return code._replace(imported=from_process, needs_runtime=needs_runtime)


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


def load(code: Code) -> LoadedLibrary:
    """Raises `UnusableEntryError` if something that the code calls is missing, for which LLVM would abort."""
    codegen = cpu_target.target_context.codegen()
    linker = codegen._rtlinker
    for symbol in code.imported:
        if not _is_in_process(symbol):
            raise UnusableEntryError(Cause(_NO_SYMBOL, symbol))
    if postponed.lacks_blas_for(code.imported):
        raise UntrackableError(postponed.NO_BLAS)
    if code.needs_runtime:
        postponed.compile_runtime()
    if not all(map(symbols.give_to_llvm, code.addresses)):
        raise UnusableEntryError(statement("it was built for another pointer or array"))
    if code.recursive:
        load_waiting()
    if any(name not in linker._defined and name not in code.exported for name in code.recursive):
        raise UnusableEntryError(statement("the version of itself that it calls has been built anew"))

    library = LoadedLibrary(codegen, code)
    _waiting.add(library)
    return library


def load_waiting() -> None:
    """Recursion finds other versions of a function through the engine, which must have them."""
    for library in list(_waiting):
        library.finalize()
    _waiting.clear()


def _declarations(codegen: Any, functions: list[str]) -> Any:
    """A module that declares the pointers to some functions, as the compiled one did."""
    module = codegen._create_empty_module("recursion")
    for name in functions:
        ir.GlobalVariable(module, ir.IntType(8).as_pointer(), RuntimeLinker.PREFIX + name).linkage = "external"
    return llvm.parse_assembly(str(module))


class LoadedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A stored library, of which each part is loaded when it is first needed.

    The machine code is needed to call it, and the LLVM IR to link it into a caller or for `inspect_llvm`.
    """

    def __init__(self, codegen: Any, code: Code) -> None:
        CodeLibrary.__init__(self, codegen, code.name)
        self.enable_object_caching()
        self.environments: list[Any] = []  # that its code reads
        self._code = code
        self._linking_libraries: list[Any] = []
        self._compiled_object = code.machine_code
        self._dynamic_globals = code.addresses

    def defines(self, symbol: str) -> bool:
        return symbol in self._code.defined

    @global_compiler_lock  # type: ignore[untyped-decorator]
    def finalize(self) -> None:
        """Give the machine code to the execution engine, which takes it in place of an empty module's."""
        if self._finalized:
            return
        codegen, code = self._codegen, self._code
        if code.recursive:
            codegen._rtlinker.scan_unresolved_symbols(_declarations(codegen, code.recursive), codegen._engine)
        self._final_module = self._empty_module = llvm.parse_assembly(str(codegen._create_empty_module(code.name)))
        self._finalize_final_module()
        del self._final_module
        self._compiled_object = code.machine_code  # which the engine has taken

        codegen._engine._defined_symbols.update(code.defined)
        codegen._rtlinker._defined.update(code.exported)
        codegen._rtlinker.resolve(codegen._engine)
        for environment in self.environments:
            codegen.set_env(environment.env_name, environment)

    @functools.cached_property
    def _shared_module(self) -> Any:
        return llvm.parse_bitcode(self._code.bitcode)

    @functools.cached_property
    def _final_module(self) -> Any:
        module = self._get_module_for_linking().clone()
        for name in self._code.exported:
            module.get_function(name).linkage = "external"
        return module


def normalized_ir(code: Code) -> set[tuple[str, ...]]:
    """The functions and variables of its optimised LLVM IR. Names, order and the number of equal copies vary."""
    module = llvm.parse_bitcode(code.bitcode)
    return {_normalized(str(each)) for each in (*module.functions, *module.global_variables)} - {()}


def _normalized(definition: str) -> tuple[str, ...]:
    lines = []
    for line in definition.splitlines():
        is_code_or_data = line.startswith((" ", "@"))
        holds_names = any(each in line for each in ("pickle", "missing Environment", symbols.PREFIX))
        if is_code_or_data and not holds_names:
            lines.append(_IR_NAME.sub("", line))
    return tuple(sorted(lines))
