"""How an entry holds a program: the binaries of its devices, one after another."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from jitscope.buildcache.entries import Artifact, Details


def artifact_of(binaries: Sequence[bytes], details: Details) -> Artifact:
    return Artifact(b"".join(binaries), details | {"sizes": [len(binary) for binary in binaries]})


def binaries_in(artifact: Artifact) -> list[bytes]:
    bounds = accumulate(artifact.details["sizes"], initial=0)
    return [artifact.payload[start:end] for start, end in pairwise(bounds)]
