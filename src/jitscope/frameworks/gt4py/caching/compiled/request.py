"""What the cache needs to know of one compiled stencil: its entry, and how to load that."""

from __future__ import annotations

import re
from typing import NamedTuple

from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import Manifest, digest
from jitscope.buildcache.request import Key, Request, UnusableEntryError
from jitscope.frameworks.gt4py.caching.compiled import headers
from jitscope.model.causes import statement

Files = dict[str, bytes]  # by their names

_CXX_SUFFIXES = (".hpp", ".cpp", ".cu")
_COMMENT_OR_NUMBERING = re.compile(rb"//.*|(?<=[A-Za-z_])[0-9]+")
_TOKEN = re.compile(rb"[\w.]+|\S")


class Built(NamedTuple):
    """A stencil as it is stored."""

    generated: Files  # its Python module, its C++ sources, and on a `dace` backend its SDFG
    library: bytes


class StencilRequest(Request):
    """A build that ends in a `Built`. The job that compiles it takes the lease, since that is where it can wait."""

    takes_lease = False

    def __init__(self, key: Key, folder: str, is_forced: bool = False) -> None:
        """`folder` is the working folder of the moment when the stencil was defined."""
        self.key = key
        self.folder = folder
        self.is_forced = is_forced
        self._headers = headers.Headers([], [])
        self._began = 0.0

    def compiled(self, read: headers.Headers, began: float) -> None:
        self._headers, self._began = read, began

    def discovered(self, artifact: Artifact) -> Manifest:
        return headers.manifest(headers.Headers(*artifact.details["headers"]).local(), self.folder)

    def built_with(self, artifact: Artifact) -> Manifest:
        return headers.as_compiled(self._headers, self.folder, self._began)

    def pack(self, result: Built) -> Artifact:
        details = {
            "sizes": {name: len(content) for name, content in result.generated.items()},
            "headers": self._headers.portable(),
            "code": _code_digest(result.generated),
        }
        return Artifact(b"".join([*result.generated.values(), result.library]), details)

    def load(self, artifact: Artifact) -> Built:
        if self.is_forced:
            raise UnusableEntryError(statement("rebuild=True"))
        generated, start = {}, 0
        for name, size in artifact.details["sizes"].items():
            generated[name] = artifact.payload[start : start + size]
            start += size
        return Built(generated, artifact.payload[start:])

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        return bool(stored.details["code"] == fresh.details["code"])


def _code_digest(generated: Files) -> str:
    """A digest of the C++ that is equal for two builds of one stencil, whose numbering and order may differ."""
    source = b"\n".join(content for name, content in generated.items() if name.endswith(_CXX_SUFFIXES))
    lines = _COMMENT_OR_NUMBERING.sub(b"", source).splitlines()
    return digest(*sorted(b" ".join(sorted(_TOKEN.findall(line))) for line in lines))
