"""Digests of the things that every build shares: packages, programs and the interpreter."""

from __future__ import annotations

import hashlib
import os
import sys
from functools import cache
from pathlib import Path

from jitscope.buildcache.manifest import Manifest, digest

_NOT_CODE = {"__pycache__", "tests"}
_SOURCES = (".py", ".h", ".hpp", ".c", ".cpp", ".cuh", ".cu", ".cmake", ".txt", ".yml", ".in", ".j2")


def file_digest(path: str | Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:40]
    except OSError:
        return "absent"


@cache
def package_digest(name: str, sources: bool = True) -> str:
    """The contents of an imported package.

    Its binaries run to hundreds of megabytes, so for those we take the hashes that the installer recorded, and
    without `sources` for its other files too. An editable install has no such record, and all of it is read.
    """
    root = Path(sys.modules[name].__path__[0])
    records = [path.read_bytes() for path in sorted(root.parent.glob(f"{name}-*.dist-info/RECORD"))]
    installed = sorted(row for record in records for row in record.splitlines() if row.startswith(f"{name}/".encode()))
    parts: list[str | bytes] = [row for row in installed if b"__pycache__" not in row]
    for folder, inner, files in os.walk(root) if sources or not parts else ():
        inner[:] = sorted(set(inner) - _NOT_CODE)
        for file in sorted(files):
            if file.endswith(_SOURCES) or not installed:
                parts += [folder.removeprefix(str(root)), file, file_digest(os.path.join(folder, file))]
    return digest(*parts)


@cache
def _own_digest() -> str:
    """Another version of the rules that made a manifest may have missed something."""
    package = Path(__file__).parents[1]
    rules = [
        package / "recorder/values.py",
        *package.glob("buildcache/*.py"),
        *package.glob("frameworks/*/caching/*.py"),
    ]
    return digest(*map(file_digest, sorted(rules)))


def basics() -> Manifest:
    python = f"{sys.version} {sys.abiflags} {sys.flags.optimize} {os.uname().machine}"
    return {"Python": (digest(python), sys.version.split()[0]), "jitscope": (_own_digest(), "")}


def package(name: str, sources: bool = True) -> Manifest:
    return {name: (package_digest(name, sources), str(getattr(sys.modules[name], "__version__", "")))}
