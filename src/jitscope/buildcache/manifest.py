"""A manifest lists everything that a build depends on. Two builds with equal manifests have equal results."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from jitscope.model import causes
from jitscope.model.causes import Cause

# The label of an input that stands for all that has no name of its own. Its text says what that may be.
UNNAMED = "the rest"

_CHANGES_SHOWN = 2


class Input(NamedTuple):
    """One thing that a build depends on."""

    digest: str
    text: str = ""  # its value in a few words, for messages


# By a label in the user's terms, such as "physics.GAIN".
Manifest = dict[str, Input]


class UntrackableError(Exception):
    """The build depends on something that a manifest cannot hold. The message completes "not cached, because"."""


def digest(*parts: str | bytes | memoryview) -> str:
    """A hash of the parts, in which their boundaries count too."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8))
        hasher.update(data)
    return hasher.hexdigest()[:40]


def digest_of(manifest: Manifest) -> str:
    """A hash of the labels and their digests. The order and the texts do not count."""
    return digest("\0".join([label + manifest[label].digest for label in sorted(manifest)]))


def changes(old: Manifest, new: Manifest) -> list[Cause]:
    """The named inputs that differ. Changed values come first, since the rest usually follows from them."""
    with_values, without_values, added = [], [], []
    for label, after in new.items():
        before = old.get(label)
        if label == UNNAMED or (before and before.digest == after.digest):
            continue
        if before is None:
            added.append(Cause(causes.NEW, label))
        elif before.text and after.text and before.text != after.text:
            with_values.append(Cause(causes.CHANGED_FROM, label, before.text, after.text))
        else:
            without_values.append(Cause(causes.CHANGED, label))
    removed = [Cause(causes.GONE, label) for label in old if label not in new and label != UNNAMED]
    return with_values + without_values + added + removed


def explain_miss(stored: Iterable[Manifest], new: Manifest) -> Cause | None:
    """How `new` differs from the nearest stored manifest; of equally near ones, the first.

    None if there is nothing to compare with.
    """
    wanted = digest_of(new)
    differences = [changes(old, new) for old in stored if digest_of(old) != wanted]
    if not differences:
        return None
    nearest = min(differences, key=len)
    if nearest:
        return causes.several(nearest, most=_CHANGES_SHOWN)
    unnamed = new[UNNAMED].text if UNNAMED in new else "something"
    return causes.statement(f"{unnamed} changed")
