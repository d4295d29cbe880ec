"""A compiled program as the payload of an entry."""

from __future__ import annotations

import os
import pickle
import re
import shutil
import tempfile
import weakref
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import dace
from dace.codegen import compiler

from jitscope.buildcache.manifest import UntrackableError, digest
from jitscope.frameworks.dace.caching import folders, graphs, versions

if TYPE_CHECKING:
    from jitscope.buildcache.leases import Leases

# The attributes that `CompiledSDFG` works out from the graph.
_INTERFACE = ["argnames", "_typedict", "_sig", "_free_symbols", "_constants", "_is_single_value_ret"]
_INTERFACE += ["external_memory_types", "has_gpu_code"]
if versions.IS_2:
    _INTERFACE.append("_return_args")

_READ_BY_A_LOAD = ("program.sdfgz", "FOLDER_MODE")  # by `load_precompiled_sdfg`, besides the library
_COMMENT_OR_NUMBERING = re.compile(r"//.*|(?<=\w)_+\d+")
_SOURCE_TOKEN = re.compile(r"[\w.]+|\S")


class Loaded(NamedTuple):
    """A program from the cache."""

    compiled: Any
    parsed: Any  # its SDFG before it was optimised, if it was built for a call


class _Payload(NamedTuple):
    files: folders.Files
    library: str  # which of those it is
    place: folders.Place
    sdfg: bytes  # frozen, with the library's interface
    parsed: bytes | None


def folder_of(compiled: Any) -> Path:
    return Path(compiled.filename).parents[1]


def check(compiled: Any, generated: list[Any]) -> None:
    """Raise if the library cannot be stored. `generated` are the `CodeObject`s that it should have been made from."""
    if versions.is_instrumented(compiled.sdfg):
        raise UntrackableError("it is instrumented, and writes reports to its build folder")
    if not {path.read_text() for path in sources(compiled)} <= {each.clean_code for each in generated}:
        raise UntrackableError("its C++ was changed in the build folder, by a formatter or by another process")
    for name in (folder_of(compiled) / "dace_environments.csv").read_text().split():
        if not name.startswith("dace."):
            raise UntrackableError(f"it uses the environment `{name}`, whose libraries are not tracked")


def pack(compiled: Any, parsed: bytes | None, place: folders.Place) -> bytes:
    folder, library = folder_of(compiled), Path(compiled.filename)
    paths = [library, Path(compiled._lib._stub_filename), *sources(compiled)]  # `get_state_struct` reads the source
    paths += [folder / name for name in _READ_BY_A_LOAD]
    interface = {name: getattr(compiled, name) for name in _INTERFACE}
    payload = _Payload(
        files={str(path.relative_to(folder)): path.read_bytes() for path in paths},
        library=str(library.relative_to(folder)),
        place=place,
        sdfg=graphs.freeze(compiled.sdfg, interface),
        parsed=parsed,
    )
    return zlib.compress(pickle.dumps(payload), level=1)


def unpack(packed: bytes, leases: Leases) -> Loaded:
    """Load a program from a temporary folder. Each load has its own files, and so its own state."""
    payload: _Payload = pickle.loads(zlib.decompress(packed))
    build_folder = folders.restore(leases, payload.place, payload.files)
    sdfg, interface = graphs.thaw(payload.sdfg, build_folder)
    parsed = graphs.thaw(payload.parsed)[0] if payload.parsed else None
    folder = Path(tempfile.mkdtemp(prefix="jitscope-dace-"))
    try:
        folders.write(folder, payload.files)
        compiled = _load(folder / payload.library, sdfg, interface)
    except BaseException:
        _remove(folder, os.getpid())
        raise
    weakref.finalize(compiled, _remove, folder, os.getpid())  # DaCe loads the file again after a failed call
    return Loaded(compiled, parsed)


def _load(library: Path, sdfg: Any, interface: dict[str, Any]) -> Any:
    """Make a `CompiledSDFG`. It would walk the whole graph, so it is shown an empty one and told the outcome."""
    compiled = compiler.get_program_handle(library, dace.SDFG(sdfg.name))
    vars(compiled).update(interface, _sdfg=sdfg)
    return compiled


def normalized_source_digest(compiled: Any) -> str:
    """A digest of the C++ that is equal for two builds of one program, whose numbering and order may differ."""
    source = _COMMENT_OR_NUMBERING.sub("", "\n".join(path.read_text() for path in sources(compiled)))
    lines = [" ".join(sorted(_SOURCE_TOKEN.findall(line))) for line in source.splitlines() if line.strip()]
    return digest(*sorted(lines))


def sources(compiled: Any) -> list[Path]:
    """The generated files that were compiled. The folder may also hold those of other variants."""
    folder = folder_of(compiled)
    rows = (folder / "dace_files.csv").read_text().splitlines()
    return [folder.joinpath("src", *row.split(",")) for row in rows]


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)
