"""DaCe's own build folders. All variants of a program share one, and so do all processes in a working directory."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import dace

from jitscope.buildcache import reporting
from jitscope.buildcache.manifest import UntrackableError
from jitscope.buildcache.pruning import remove
from jitscope.frameworks.dace.caching.versions import build_folder_root

if TYPE_CHECKING:
    from jitscope.buildcache.leases import Leases

Files = dict[str, bytes]  # by their paths within a build folder


class Place(NamedTuple):
    """Where a build folder is, in a form that holds for other ranks and checkouts too."""

    is_under_root: bool
    path: str  # within the root, if it is under that


class FolderLock:
    """The sole use of a build folder. Without it, one process could store the library that another has linked.

    Making one waits until the folder is free.
    """

    def __init__(self, leases: Leases, folder: str) -> None:
        self._leases = leases
        self._folder = Path(folder).absolute()
        self._lease = self._folder / "jitscope.lease"
        self._written_at: int | None = None
        with contextlib.suppress(OSError), reporting.step("waiting for the build folder"):
            self._folder.mkdir(parents=True, exist_ok=True)
            was_abandoned = leases.wait_for(self._lease)
            if was_abandoned:  # a killed builder's compiler may still be writing there
                remove(self._folder / "build")

    def start_compile(self) -> None:
        self._written_at = self._last_written()
        _remove_objects(self._folder)

    def drop_configuration_without(self, definition: str) -> None:
        """Have CMake start afresh, unless it was given this definition. It keeps its first nvcc and architecture."""
        build = self._folder / "build"
        findings = build / "CMakeCache.txt"
        if not findings.exists() or definition not in findings.read_text(errors="replace").splitlines():
            for name in ("cmake_configure.sh", "CMakeCache.txt", "CMakeFiles"):
                remove(build / name)

    def check_undisturbed(self) -> None:
        """Raise unless what is in the folder is the outcome of the compile that we started."""
        if not self._leases.holds(self._lease):
            raise UntrackableError("its library was not loaded by the `compile()` that built it")
        if self._written_at != self._last_written():  # by a process without the cache
            raise UntrackableError("another process has used its build folder meanwhile")

    def release(self) -> None:
        self._leases.release(self._lease)

    def _last_written(self) -> int:
        return (self._folder / "dace_files.csv").stat().st_mtime_ns


def root() -> str:
    """Where DaCe puts build folders, unless an SDFG names its own. It ends in a separator."""
    return os.path.join(build_folder_root(), "")


def place_of(folder: str, usual_root: str) -> Place:
    return Place(folder.startswith(usual_root), folder.removeprefix(usual_root))


def restore(leases: Leases, place: Place, files: Files) -> str:
    """Leave in a build folder what the build would have, and return its path.

    Otherwise whoever loads from there would get an older variant.
    """
    folder = root() + place.path if place.is_under_root else place.path
    is_private = place.is_under_root and dace.Config.get("cache") == "unique"  # named after the process that built it
    if is_private or _holds(Path(folder), files):
        return folder
    lock = FolderLock(leases, folder)
    try:
        _remove_objects(Path(folder))
        write(Path(folder), files)
    finally:
        lock.release()
    return folder


def write(folder: Path, files: Files) -> None:
    """Put each file in place by a rename, since an old library may be in use."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name("jitscope.partial")
        partial.write_bytes(content)
        partial.replace(path)


def _holds(folder: Path, files: Files) -> bool:
    for name, content in files.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != content:
            return False
    return True


def _remove_objects(folder: Path) -> None:
    """Remove the object files. Ninja and make go by file times, so they could keep one of another variant."""
    for path in (folder / "build").rglob("*.o*"):
        if path.name.endswith((".o", ".o.d")) and not path.name.startswith("dacestub"):
            path.unlink(missing_ok=True)
