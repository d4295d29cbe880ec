"""DaCe's own build folders. All variants of a program share one, and so do all processes in a working directory."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

import dace

from jitscope.buildcache.manifest import UntrackableError
from jitscope.buildcache.store import remove
from jitscope.frameworks.dace.caching.versions import build_folder_root

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime

Files = list[tuple[str, bytes]]  # by their paths within a build folder


class Turn:
    """The sole use of a build folder. Without it, one process could store the library that another has linked."""

    def __init__(self, runtime: Runtime, folder: str) -> None:
        self._leases, self._folder = runtime.leases, Path(folder).absolute()
        self._lease = self._folder / "jitscope.lease"
        self._written: int | None = None
        with contextlib.suppress(OSError), runtime.step("waiting for the build folder"):
            self._folder.mkdir(parents=True, exist_ok=True)
            if self._leases.wait_for(self._lease):  # a killed builder's compiler may still be writing there
                remove(self._folder / "build")

    def compiling(self) -> None:
        self._written = self._last_written()
        _forget_objects(self._folder)

    def check(self) -> None:
        if not self._leases.holds(self._lease):
            raise UntrackableError("its library was not loaded by the `compile()` that built it")
        if self._written != self._last_written():  # by a process without the cache
            raise UntrackableError("another process has used its build folder meanwhile")

    def end(self) -> None:
        self._leases.release(self._lease)

    def _last_written(self) -> int:
        return (self._folder / "dace_files.csv").stat().st_mtime_ns


def root() -> str:
    return os.path.join(build_folder_root(), "")


def place_of(folder: str, usual_root: str) -> tuple[bool, str]:
    """Whether the folder is in the usual place, which differs between ranks and checkouts; and the rest of its path."""
    return folder.startswith(usual_root), folder.removeprefix(usual_root)


def restore(runtime: Runtime, place: tuple[bool, str], files: Files) -> str:
    """Leave in the folder what the build would have, or whoever loads from there would get an older variant."""
    folder = root() * place[0] + place[1]
    is_private = place[0] and dace.Config.get("cache") == "unique"  # named after the process that built it
    if is_private or all(_holds(Path(folder, name), content) for name, content in files):
        return folder
    turn = Turn(runtime, folder)
    try:
        _forget_objects(Path(folder))
        for name, content in files:
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name("jitscope.partial")
            partial.write_bytes(content)
            partial.replace(path)  # the old library may be in use
    finally:
        turn.end()
    return folder


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _forget_objects(folder: Path) -> None:
    """Ninja and make go by file times, so they could keep an object or a library of another variant."""
    for path in (folder / "build").rglob("*.o*"):
        if path.name.endswith((".o", ".o.d")) and not path.name.startswith("dacestub"):
            path.unlink(missing_ok=True)
