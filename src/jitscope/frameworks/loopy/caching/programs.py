"""What Loopy makes of a kernel, in a form that can be stored and run."""

from __future__ import annotations

import pickle
import re
import zlib
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.buildcache.pickles import pickled

if TYPE_CHECKING:
    from collections.abc import Sequence

_NUMBERING = re.compile(r"(?<=_)\d+")


class Program(NamedTuple):
    """A kernel's OpenCL source, and the Python function that launches it."""

    identity: str  # a digest of all that it was made from
    entrypoint: str
    source: str
    build_options: Sequence[str]
    invoker: Any
    scheduled: bytes  # the kernel as Loopy generated code for it. Loading it takes long, and few runs need it.

    def load_scheduled(self) -> Any:
        return pickle.loads(zlib.decompress(self.scheduled))

    def essence(self) -> list[str]:
        """What two builds of one kernel agree on. Sets decide the order of some lines, and so their numbering."""
        return sorted(_NUMBERING.sub("", line).strip() for line in self.source.splitlines())


def compressed(scheduled: Any) -> bytes:
    return zlib.compress(pickled(scheduled), level=1)
