"""A manifest lists everything that a build depends on. Two builds with equal manifests have equal results."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

# By a label in the user's terms, such as "physics.GAIN": a digest, and a short text for messages ("" for none).
Manifest = dict[str, tuple[str, str]]


class UntrackableError(Exception):
    """The build depends on something that a manifest cannot hold. The message completes "not cached, because"."""


def digest(*parts: str | bytes | memoryview) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8))
        hasher.update(data)
    return hasher.hexdigest()[:40]


def digest_of(manifest: Manifest) -> str:
    return digest(*(part for label in sorted(manifest) for part in (label, manifest[label][0])))


def changes(old: Manifest, new: Manifest) -> list[str]:
    """What differs, with changed values first: the rest usually follows from them."""
    changed = [label for label in new if label in old and old[label][0] != new[label][0]]
    valued = [label for label in changed if old[label][1] and new[label][1] and old[label][1] != new[label][1]]
    return [
        *(f"`{label}` changed from {old[label][1]} to {new[label][1]}" for label in valued),
        *(f"`{label}` changed" for label in changed if label not in valued),
        *(f"`{label}` is new" for label in new if label not in old),
        *(f"`{label}` is no longer used" for label in old if label not in new),
    ]


def explain_miss(stored: Iterable[Manifest], new: Manifest) -> str | None:
    """Compare with the nearest stored manifest; of equals, the first. None if there is nothing to compare with."""
    nearest = min(filter(None, (changes(old, new) for old in stored)), key=len, default=None)
    if nearest is None:
        return None
    return "; ".join(nearest[:2]) + (f"; and {len(nearest) - 2} more" if len(nearest) > 2 else "")
