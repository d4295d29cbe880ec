"""Gets a program's binaries from PoCL without another compile.

Asked for the binaries of an executable, PoCL first compiles each kernel for any local size. That takes as long as a
first launch, and is of no use, since launches compile from the bitcode. It does not do so for a library, and nothing
else on that path depends on the type. So the program's type says "library" while the binaries are fetched.

No call sets the type, so we write to the field. Its place is not assumed: it is found on a spare program, by asking
PoCL for the type after each try. Nobody else has the program at that time, and it has no kernel objects.
"""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyopencl as cl

from jitscope.buildcache.manifest import UntrackableError

LIBRARY = 2  # values of `cl_program_binary_type`
EXECUTABLE = 4

_Type = ctypes.c_uint32
_BUFFER_SIZE = 256 << 20  # PoCL allocates this much for a binary, and crashes if that fails


def binary_type(program: Any) -> int:
    device = program.get_info(cl.program_info.DEVICES)[0]
    return int(program.get_build_info(device, cl.program_build_info.BINARY_TYPE))


def find_type_field(built: Any) -> int | None:
    """The offset of the type in PoCL's record of a program. `built` is an executable, which is only read."""
    spare = cl._cl._Program(built.get_info(cl.program_info.CONTEXT), "// never built")
    count = min(_allocated_size(built), _allocated_size(spare)) // ctypes.sizeof(_Type)
    built_fields = memoryview(ctypes.string_at(built.int_ptr, count * ctypes.sizeof(_Type))).cast("I")
    spare_fields = (_Type * count).from_address(spare.int_ptr)
    for index, value in enumerate(built_fields):
        if value == EXECUTABLE and spare_fields[index] == 0:
            offset = index * ctypes.sizeof(_Type)
            with _field_set(spare, offset, LIBRARY):
                if binary_type(spare) == LIBRARY:
                    return offset
    return None


def fetch(program: Any, type_field: int) -> list[bytes]:
    """The binaries of an executable that has just been built. They are marked as those of a library."""
    try:
        mmap.mmap(-1, _BUFFER_SIZE, flags=mmap.MAP_PRIVATE).close()
    except OSError:
        raise UntrackableError("too little memory is left for PoCL to make a binary") from None
    with _field_set(program, type_field, LIBRARY):
        return [bytes(binary) for binary in program.get_info(cl.program_info.BINARIES)]


@contextmanager
def _field_set(program: Any, offset: int, value: int) -> Iterator[None]:
    field = _Type.from_address(program.int_ptr + offset)
    usual = field.value
    try:
        field.value = value
        yield
    finally:
        field.value = usual


def _allocated_size(program: Any) -> int:
    """PoCL's handle of a program is the address that `calloc` gave it."""
    size_of = ctypes.CDLL(None)["malloc_size" if sys.platform == "darwin" else "malloc_usable_size"]
    size_of.restype = ctypes.c_size_t
    return int(size_of(ctypes.c_void_p(program.int_ptr)))
