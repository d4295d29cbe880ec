"""Reads and writes PoCL's binaries, whose format is in its `lib/CL/pocl_binary.c`.

    header      magic, device, version, number of kernels, flags, [number of groups], hash, [size of global variables]
    root files  the bitcode: in version 8 one file, and later groups of files, each after its size
    kernels     for each: its whole size, the size of its files, a description, and the files

A file is its path and its contents, each after its length.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from typing import NamedTuple

_START = struct.Struct("<8sQIIQ")
_KERNEL_SIZES = struct.Struct("<QQ")
_MAGIC = b"poclbin\0"
_VERSIONS = (8, 9, 11, 12)  # those of PoCL 3.0 to 7.2
_HASH = re.compile(rb"[A-P]{2}/[A-P]{37}\0")
_HASH_SIZE = 41
_HAS_GLOBAL_VARIABLES = 2  # a flag, from version 10
_TYPE_MASK = 7

Files = Mapping[str, bytes]  # by their paths within the program's folder, which start with a slash


class FormatError(Exception):
    """A binary is not laid out as this module expects."""


class Archive(NamedTuple):
    """One device's binary, in parts."""

    version: int
    head: bytes  # all that comes before the kernels
    folder: str  # within PoCL's cache
    root_files: Files
    kernels: list[bytes]  # their descriptions
    kernel_files: Files

    @property
    def binary_type(self) -> int:
        """A `cl_program_binary_type`."""
        flags: int = _START.unpack_from(self.head)[-1]
        return flags >> self._type_shift & _TYPE_MASK

    def with_binary_type(self, binary_type: int) -> Archive:
        *others, flags = _START.unpack_from(self.head)
        flags = flags & ~(_TYPE_MASK << self._type_shift) | binary_type << self._type_shift
        return self._replace(head=_START.pack(*others, flags) + self.head[_START.size :])

    def kernel_attributes(self) -> dict[str, str]:
        attributes = {}
        for description in self.kernels:
            reader = _Reader(description)
            reader.take(4)  # the size of what it says of the arguments
            name = reader.text()
            reader.take(4)  # the number of arguments
            local_arrays = reader.number(4)
            reader.take(8 * (3 + local_arrays))  # the required local size, and the size of each array
            attributes[name] = reader.text()
        return attributes

    def to_bytes(self) -> bytes:
        """All files go with the first kernel, since PoCL unpacks each by its path."""
        files = b"".join(_sized(path.encode()) + _sized(data) for path, data in sorted(self.kernel_files.items()))
        first, *others = self.kernels
        return b"".join([self.head, _kernel(first, files), *(_kernel(each, b"") for each in others)])

    @property
    def _type_shift(self) -> int:
        return 1 if self.version == 8 else 32


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    @property
    def is_at_end(self) -> bool:
        return self.position == len(self._data)

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self.position:
            raise FormatError("it ends too soon")
        self.position += size
        return self._data[self.position - size : self.position]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def text(self) -> str:
        return self.take(self.number(4)).decode(errors="replace")

    def file(self) -> Files:
        path = self.text()
        return {path: self.take(self.number(4))}

    def files(self, size: int) -> Files:
        part = _Reader(self.take(size))
        files: dict[str, bytes] = {}
        while not part.is_at_end:
            files |= part.file()
        return files


def parse(binary: bytes) -> Archive:
    """Raises `FormatError` unless every byte is accounted for. PoCL itself does not check, and may crash."""
    reader = _Reader(binary)
    magic, _device, version, kernel_count, flags = _START.unpack(reader.take(_START.size))
    if magic != _MAGIC or version not in _VERSIONS:
        raise FormatError("its version is unknown")
    group_count = reader.number(4) if version > 8 else 0
    folder = reader.take(_HASH_SIZE)
    if version > 9 and flags & _HAS_GLOBAL_VARIABLES:
        reader.take(8)
    root_files = dict(reader.file()) if version == 8 else {}
    for _ in range(group_count):
        root_files |= reader.files(reader.number(8))
    if not _HASH.fullmatch(folder) or not root_files.get("/program.bc") or not kernel_count:
        raise FormatError("it lacks its hash, its bitcode or its kernels")
    head = binary[: reader.position]
    kernels = []
    kernel_files: dict[str, bytes] = {}
    for _ in range(kernel_count):
        whole_size, files_size = _KERNEL_SIZES.unpack(reader.take(_KERNEL_SIZES.size))
        kernels.append(reader.take(whole_size - files_size - _KERNEL_SIZES.size))
        kernel_files |= reader.files(files_size)
    if not reader.is_at_end:
        raise FormatError("it goes on after its last kernel")
    return Archive(version, head, folder[:-1].decode(), root_files, kernels, kernel_files)


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data


def _kernel(description: bytes, files: bytes) -> bytes:
    return _KERNEL_SIZES.pack(_KERNEL_SIZES.size + len(description) + len(files), len(files)) + description + files
