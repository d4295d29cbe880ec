"""Digests of the things that every build shares: packages, programs and the interpreter."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from jitscope.buildcache.manifest import Input, Manifest, digest

NO_FILE = "absent"  # the digest of a file that cannot be read

_BLOCK = 1 << 16
_NOT_CODE = {"__pycache__", "tests"}
_SOURCES = (".py", ".h", ".hpp", ".c", ".cpp", ".cuh", ".cu", ".cmake", ".txt", ".yml", ".in", ".j2")


def file_digest(path: str | Path) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            hasher = hashlib.sha256()
            while block := file.read(_BLOCK):  # `hashlib.file_digest` clears a buffer for each file, which is slower
                hasher.update(block)
        return hasher.hexdigest()[:40]
    except OSError:
        return NO_FILE


def basics() -> Manifest:
    """The inputs of every build of every framework."""
    python = f"{sys.version} {sys.abiflags} {sys.flags.optimize} {os.uname().machine}"
    return {"Python": Input(digest(python), sys.version.split()[0]), "jitscope": Input(_own_digest())}


def package(name: str, sources: bool = True) -> Manifest:
    """An installed package as an input; see `package_digest`."""
    version = str(getattr(sys.modules.get(name), "__version__", ""))
    return {name: Input(package_digest(name, sources), version)}


@cache
def package_digest(name: str, sources: bool) -> str:
    """The contents of an installed package.

    Its binaries run to hundreds of megabytes, so for those we take the hashes that the installer recorded, and
    without `sources` for its other files too. An editable install has no such record, and all of it is read.
    """
    root = _folder_of(name)
    recorded = _recorded_hashes(name, root)
    parts: list[str | bytes] = [*recorded]
    if sources or not recorded:
        for path in _files(root):
            if path.endswith(_SOURCES) or not recorded:
                parts += [path.removeprefix(str(root)), file_digest(path)]
    return digest(*parts)


def _folder_of(name: str) -> Path:
    """Where a package is. One that has not been imported stays so."""
    if name in sys.modules:
        return Path(sys.modules[name].__path__[0])
    spec = find_spec(name)
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError(name)
    return Path(spec.submodule_search_locations[0])


def _recorded_hashes(name: str, root: Path) -> list[bytes]:
    """The installer's rows for the package's files."""
    prefix = f"{name}/".encode()
    rows: list[bytes] = []
    for record in root.parent.glob(f"{name}-*.dist-info/RECORD"):
        rows += record.read_bytes().splitlines()
    return sorted(row for row in rows if row.startswith(prefix) and b"__pycache__" not in row)


def _files(root: Path) -> Iterator[str]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(set(subfolders) - _NOT_CODE)
        for file in sorted(files):
            yield os.path.join(folder, file)


@cache
def _own_digest() -> str:
    """The code that makes manifests and entries. Another version of it may have missed something."""
    root = Path(__file__).parents[1]
    files = [root / "recorder/values.py", *root.glob("buildcache/*.py"), *root.glob("frameworks/*/caching/**/*.py")]
    return digest(*map(file_digest, sorted(files)))
