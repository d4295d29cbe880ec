"""The values that Numba puts into code by their addresses, and what those addresses are."""

from __future__ import annotations

import ctypes
import sys
from types import BuiltinFunctionType
from typing import Any

import numpy
from numba.core import errors, types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.typing import ctypes_utils

MAX_CONSTANT_BYTES = 10**6  # of an array whose contents Numba copies into the code


def is_shared_array(value: Any) -> bool:
    """Whether it is an array that compiled code reads in place, so that its contents are no input of the build."""
    if not isinstance(value, numpy.ndarray):
        return False
    return value.nbytes > MAX_CONSTANT_BYTES or not (value.flags.c_contiguous or value.flags.f_contiguous)


def type_of_c_function(value: Any) -> Any:
    """Numba's type for a ctypes or a cffi function. None for anything else, and for one that Numba cannot call."""
    try:
        if isinstance(value, ctypes._CFuncPtr):  # type: ignore[attr-defined]
            return ctypes_utils.make_function_type(value)
        may_be_cffis = type(value) is BuiltinFunctionType or type(value).__module__ == "_cffi_backend"
        if may_be_cffis and _cffi_support() and _cffi_support().is_cffi_func(value):
            return _cffi_support().make_function_type(value)
    except (TypeError, AttributeError, errors.NumbaError):
        pass
    return None


def _cffi_support() -> Any:
    """Numba's module for cffi, if that is installed. Its import is slow, and comes with the first compile."""
    module = sys.modules.get("numba.core.typing.cffi_utils")
    return module if module and module.SUPPORTED else None


def is_ffi(value: Any) -> bool:
    """Whether it is cffi's `ffi` object, which has the same few methods in compiled code whatever it holds."""
    return "FFI" in type(value).__name__ and bool(_cffi_support()) and _cffi_support().is_ffi_instance(value)


def signature_of_callback(value: Any) -> Any:
    """The signature of a cfunc, or of an object with Numba's wrapper address protocol. None for anything else."""
    if isinstance(value, CFunc):
        return value._sig
    if types.WrapperAddressProtocol in type(value).__mro__:
        return value.signature()
    return None


def addresses_of(holder: Any) -> dict[str, int]:
    """The addresses that Numba may take from an object, by what each points to."""
    if isinstance(holder, numpy.ndarray):
        return {"object": id(holder), "data": holder.ctypes.data}
    if isinstance(holder, Dispatcher):
        return {"object": id(holder)}
    if isinstance(holder, CFunc):
        is_compiled = holder.address is not None
        return {"object": id(holder), "code": holder.address} if is_compiled else {}
    if types.WrapperAddressProtocol in type(holder).__mro__:
        return {"object": id(holder), "code": holder.__wrapper_address__()}
    if type(holder) is types.ClassType:
        from numba.experimental.jitclass.boxing import _cache_specialized_box

        box = _cache_specialized_box.get(holder.instance_type)
        return {} if box is None else {"box": id(box)}
    function_type = type_of_c_function(holder)
    return {} if function_type is None else {"code": function_type.get_pointer(holder)}
