"""Has GT4Py build a stencil up to the point where a compiler would start, and notes the commands.

GT4Py compiles through setuptools, which swaps `sys.stdout` and changes other state of the whole process. So that part
runs here, on the program's own thread as it always does, and only the commands are left for later.
"""

from __future__ import annotations

import os
import tempfile
from _thread import _local
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gt4py.cartesian.backend import pyext_builder

from jitscope.frameworks.gt4py.caching.compiled.request import Files

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks

SCRATCH = "@jitscope-scratch@"  # stands for the folder of a compile


class Recipe(NamedTuple):
    """All that it takes to compile a stencil, on any thread and whatever the program has changed by then."""

    generated: Files  # which go into the scratch folder
    commands: list[list[str]]  # each names its output after "-o", and the last one makes the library
    environment: dict[str, str]


class _Thread(_local):
    commands: list[list[str]] | None = None  # while they are being noted


_thread = _Thread()


def install(hooks: Hooks) -> None:
    hooks.wrap("gt4py.cartesian.backend.pyext_builder:setuptools_setup", "the cache", _before_setup)


def make(backend: Any) -> Recipe:
    """Generate the stencil in an empty folder, where no file of an earlier build can be taken for its own."""
    builder = backend.builder
    with tempfile.TemporaryDirectory(prefix="jitscope-") as scratch, _diverted(backend, scratch) as commands:
        backend.generate_extension()
        module = backend.make_module_source().replace(scratch, SCRATCH)
        generated = {path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir()) if path.is_file()}
        generated |= {path.name: path.read_bytes() for path in builder.pkg_path.glob("*.sdfgz")}
        generated[f"{builder.module_name}.py"] = module.encode()
    portable = [[word.replace(scratch, SCRATCH) for word in command] for command in commands]
    return Recipe(generated, portable, dict(os.environ))


@contextmanager
def _diverted(backend: Any, scratch: str) -> Iterator[list[list[str]]]:
    """Have the backend write to `scratch`, and note its commands in the list that this yields."""
    builder, caching = backend.builder, backend.builder.caching

    def build_extension_module(sources: dict[str, str], options: dict[str, Any], *, uses_cuda: bool) -> None:
        name, path = _run_setuptools(backend.pyext_module_path, sources, options, uses_cuda, scratch)
        builder.with_backend_data({"pyext_module_name": name, "pyext_file_path": path})

    usual_place = caching._root_path, caching._dir_name
    caching._root_path, caching._dir_name = scratch, "gt4py"
    backend.build_extension_module = build_extension_module
    _thread.commands = []
    try:
        yield _thread.commands
    finally:
        _thread.commands = None
        del backend.build_extension_module
        caching._root_path, caching._dir_name = usual_place
        builder.with_backend_data({"pyext_file_path": None})


def _run_setuptools(name: str, sources: dict[str, str], options: dict[str, Any], cuda: bool, scratch: str) -> Any:
    """What GT4Py's `build_extension_module` does, but with no path that is relative to the working folder."""
    for file, text in sources.items():
        Path(scratch, file).write_text(text, encoding="utf-8")
    units = [os.path.join(scratch, file) for file in sources if not file.endswith((".h", ".hpp"))]
    build = pyext_builder.build_pybind_cuda_ext if cuda else pyext_builder.build_pybind_ext
    return build(name, units, os.path.join(scratch, "build"), os.path.join(scratch, "target"), **options)


def _before_setup(*, build_ext_class: Any, **arguments: Any) -> tuple[tuple[()], dict[str, Any]] | None:
    """Give setuptools a build step whose compiler only notes its commands."""
    commands = _thread.commands
    if commands is None:
        return None

    def note(command: Sequence[Any], **_: object) -> None:
        words = list(map(os.fspath, command))
        commands.append(words)
        Path(output_of(words)).touch()  # setuptools goes on to link it, or to copy it
        if verbose:
            print(*words)

    verbose = "-v" in arguments["script_args"]
    usual: Any = build_ext_class or pyext_builder.build_ext

    class NotingBuild(usual):  # type: ignore[misc]
        def build_extensions(self) -> None:
            self.compiler.call = self.compiler.spawn = note  # the first name is that of setuptools 84
            super().build_extensions()

    return (), {"build_ext_class": NotingBuild, **arguments}


def output_of(command: list[str]) -> str:
    return command[command.index("-o") + 1]
