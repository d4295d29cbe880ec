"""PoCL's own cache on disk: a folder for each program, with `KERNEL/SHAPE/KERNEL.so` for each kind of launch."""

from __future__ import annotations

import contextlib
import os
import struct
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitscope.frameworks.pyopencl.caching.pocl.archive import Archive, Files

_ELF_64_LITTLE = b"\x7fELF\x02\x01"
_SECTION_TABLE = struct.Struct("<40xQ10xHH")  # in an ELF header: where it starts, the size of a row, and the rows

_AGE_S = 60  # of an unpacked file. The recorder takes a library that is brand new for a compile at a launch.


class Folder:
    """PoCL's cache, where the variables say that it is."""

    def __init__(self) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._root = os.environ.get("POCL_CACHE_DIR") or os.path.join(home, "pocl", "kcache")

    def libraries_of(self, program_folder: str) -> list[str]:
        """The paths of a program's machine code, as an archive has them."""
        folder = os.path.join(self._root, program_folder)
        return [
            f"/{kernel}/{shape}/{kernel}.so"
            for kernel in _subfolders(folder)
            for shape in _subfolders(os.path.join(folder, kernel))
        ]

    def read(self, program_folder: str, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Those of the libraries that are there, and whole."""
        for path in paths:
            try:
                with open(os.path.join(self._root, program_folder) + path, "rb") as file:
                    data = file.read()
            except OSError:
                continue
            if is_library(path, data):
                yield path, data

    def unpack(self, archive: Archive) -> None:
        """Add the files that are missing, so that PoCL finds them all there.

        PoCL would do that itself. But version 3 first removes a file that another rank has just written, and that
        rank then aborts at a launch.
        """
        if not os.path.isdir(self._root):  # the variables have changed since PoCL read them
            return
        files: Files = {**archive.root_files, **archive.kernel_files}
        for path, data in files.items():
            target = os.path.join(self._root, archive.folder) + path
            if not os.path.exists(target):
                self._write(target, data)

    def _write(self, target: str, data: bytes) -> None:
        partial = os.path.join(self._root, f"tempfile_{os.urandom(8).hex()}")
        try:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with open(partial, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # PoCL takes any file of that name for whole
            made = time.time() - _AGE_S
            os.utime(partial, (made, made))
            os.replace(partial, target)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(partial)


def is_library(path: str, data: bytes) -> bool:
    """Whether a file is a kernel's finished machine code, and not one that is being written or has been cut short."""
    _, kernel, *_, name = path.split("/")
    if name != f"{kernel}.so" or not data.startswith(_ELF_64_LITTLE) or len(data) < _SECTION_TABLE.size:
        return False
    start, row_size, rows = _SECTION_TABLE.unpack_from(data)
    return bool(start + row_size * rows <= len(data))


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_dir()]
    except OSError:
        return []
