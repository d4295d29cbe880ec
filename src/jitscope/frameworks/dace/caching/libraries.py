"""A compiled program as the payload of an entry."""

from __future__ import annotations

import os
import pickle
import re
import shutil
import tempfile
import weakref
import zlib
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dace
from dace.codegen import compiler

from jitscope.buildcache.manifest import Manifest, UntrackableError, digest
from jitscope.buildcache.walker import package_of
from jitscope.frameworks.dace.caching import folders, graphs, versions

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime

_INTERFACE = ["argnames", "_typedict", "_sig", "_free_symbols", "_constants", "_return_args", "_is_single_value_ret"]
_INTERFACE += ["external_memory_types"]
_FOR_A_LOAD = ("program.sdfgz", "FOLDER_MODE")  # what else `load_precompiled_sdfg` reads
_INCIDENTAL = re.compile(r"//.*|(?<=\w)_+\d+")


def folder_of(compiled: Any) -> Path:
    return Path(compiled.filename).parents[1]


def check(compiled: Any, generated: list[Any]) -> None:
    if compiled.has_gpu_code:
        raise UntrackableError("it has GPU code, whose toolchain is not tracked")
    if versions.is_instrumented(compiled.sdfg):
        raise UntrackableError("it is instrumented, and writes reports to its build folder")
    if _source(compiled).read_text() not in (each.clean_code for each in generated):
        raise UntrackableError("its C++ was changed in the build folder, by a formatter or by another process")
    for name in (folder_of(compiled) / "dace_environments.csv").read_text().split():
        if not name.startswith("dace."):
            raise UntrackableError(f"it uses the environment `{name}`, whose libraries are not tracked")


def pack(compiled: Any, parsed: bytes | None, place: tuple[bool, str]) -> bytes:
    folder, library = folder_of(compiled), Path(compiled.filename)
    paths = library, Path(compiled._lib._stub_filename), _source(compiled)  # `get_state_struct` reads the source
    files = [(str(path.relative_to(folder)), path.read_bytes()) for path in paths]
    files += [(name, (folder / name).read_bytes()) for name in _FOR_A_LOAD]
    interface = {name: getattr(compiled, name) for name in _INTERFACE if versions.IS_2 or name != "_return_args"}
    return zlib.compress(pickle.dumps((files, graphs.freeze(compiled.sdfg, interface), parsed, place)), 1)


def unpack(payload: bytes, runtime: Runtime) -> tuple[Any, Any]:
    """The compiled program, and the SDFG as it was parsed. Each load has its own files, and so its own state."""
    files, frozen, parsed, place = pickle.loads(zlib.decompress(payload))
    build_folder = folders.restore(runtime, place, files)
    folder = Path(tempfile.mkdtemp(prefix="jitscope-dace-"))
    try:
        for name, content in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        compiled = _load(folder / files[0][0], *graphs.thaw(frozen, build_folder))
    except BaseException:
        _remove(folder, os.getpid())
        raise
    weakref.finalize(compiled, _remove, folder, os.getpid())  # DaCe loads the file again after a failed call
    return compiled, graphs.thaw(parsed)[0] if parsed else None


def _load(library: Path, sdfg: Any, interface: dict[str, Any]) -> Any:
    """`CompiledSDFG` walks the whole graph for its interface, so it is shown an empty one and told the outcome."""
    empty = dace.SDFG(sdfg.name)
    compiled = compiler.get_program_handle(library, empty)
    vars(compiled).update(interface, _sdfg=sdfg)
    return compiled


def likeness(compiled: Any) -> str:
    """For `verify`. Two builds of one program may number their names and order their lines differently."""
    lines = _INCIDENTAL.sub("", _source(compiled).read_text()).splitlines()
    return digest(*sorted(" ".join(sorted(re.findall(r"[\w.]+|\S", line))) for line in lines if line.strip()))


def node_name(node: Any) -> str:
    kind = type(node)
    if any(package_of(each) != "dace" for each in (kind, *kind.implementations.values())):
        raise UntrackableError(f"the library node `{kind.__name__}` is implemented outside DaCe")
    return f"{kind.__module__}:{kind.__qualname__}"


def node_manifest(names: list[str]) -> Manifest:
    """Which implementation each of these library nodes would get. A script chooses that by setting an attribute."""
    items = {}
    for name in names:
        module, _, attribute = name.removeprefix("dace.").partition(":")
        kind = getattr(import_module(f"dace.{module}"), attribute)
        library = dace.library._DACE_REGISTERED_LIBRARIES.get(getattr(kind, "_dace_library_name", None))
        chosen = str(kind.default_implementation or getattr(library, "default_implementation", None))
        homes = sorted({package_of(each) for each in kind.implementations.values()})
        items[f"the implementation of {module}.{attribute}"] = digest(chosen, *homes), chosen
    return items


def _source(compiled: Any) -> Path:
    return folder_of(compiled) / "src" / "cpu" / f"{compiled.sdfg.name}.cpp"


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)
