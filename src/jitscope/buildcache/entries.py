"""The format of one entry: a checksum line, a JSON header line, and the payload.

An entry is called SLOT/VARIANT. A slot is one function with one signature. The first half of a variant is a digest of
the inputs that are known before a build, so a look-up need not open the others. The second half is one of its whole
manifest.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.buildcache.manifest import Input, Manifest, digest, digest_of

if TYPE_CHECKING:
    from jitscope.buildcache.request import Key

SUFFIX = ".entry"
HALF = 20  # of a variant
DIGEST = re.compile(r"[0-9a-f]{40}")  # a slot, or a variant

_BAD_HEADER = (ValueError, KeyError, TypeError, AttributeError, RecursionError)

# What a framework wants to know of an entry without unpacking its payload. It is stored as JSON.
Details = dict[str, Any]


class Artifact(NamedTuple):
    """What is stored of a build."""

    payload: bytes
    details: Details


class Header(NamedTuple):
    """What an entry says of itself."""

    name: str  # of the function
    framework: str
    manifest: Manifest
    details: Details


class DamagedEntryError(Exception):
    """An entry is not what was written under its name."""


def name_of(path: Path) -> str:
    return f"{path.parent.name}/{path.stem}"


def start_of_variant(known: Manifest) -> str:
    return digest_of(known)[:HALF]


def variant_for(known: Manifest, discovered: Manifest) -> str:
    """For a build with these inputs: those known before it, and those that it discovered."""
    return start_of_variant(known) + digest_of(discovered | known)[:HALF]


def encode(key: Key, discovered: Manifest, artifact: Artifact) -> bytes:
    fields = Header(key.name, key.framework, discovered | key.manifest, artifact.details)
    header = json.dumps(fields._asdict()).encode()
    return b"\n".join([digest(header, artifact.payload).encode(), header, artifact.payload])


def decode(path: Path, content: bytes) -> Artifact:
    """Raises `DamagedEntryError` unless the content is whole, and belongs under that name."""
    parts = content.split(b"\n", 2)
    if len(parts) != 3 or parts[0] != digest(*parts[1:]).encode():
        raise DamagedEntryError(path)
    header = parse_header(parts[1])
    if header is None or digest_of(header.manifest)[:HALF] != path.stem[HALF:]:
        raise DamagedEntryError(path)
    return Artifact(parts[2], header.details)


def parse_header(line: bytes) -> Header | None:
    try:
        fields = json.loads(line)
        manifest = {label: Input(str(content), str(text)) for label, (content, text) in fields["manifest"].items()}
        return Header(str(fields["name"]), str(fields["framework"]), manifest, dict(fields["details"]))
    except _BAD_HEADER:
        return None
