"""The read-only folders and exported files that JITSCOPE_CACHE_LAYERS names."""

from __future__ import annotations

import os
from pathlib import Path

from jitscope.buildcache import folder
from jitscope.buildcache.exports import BadExportError, ExportedFile
from jitscope.buildcache.shelves import Folder
from jitscope.model.errors import JitscopeError

VARIABLE = "JITSCOPE_CACHE_LAYERS"


def places() -> list[Path]:
    names = os.environ.get(VARIABLE, "").split(os.pathsep)
    return list(dict.fromkeys(folder.located(name) for name in names if name))


def open_layer(place: Path) -> Folder | ExportedFile:
    """Raises `JitscopeError` if it cannot be used. It may belong to anyone: to name it is to trust its owner."""
    try:
        danger = folder.open_to_everyone(place.resolve())
        if danger:
            raise JitscopeError(f"The cache layer {place} is not safe to load code from: {danger}. Use chmod o-w.")
        return _open_folder(place) if place.is_dir() else ExportedFile(place)
    except FileNotFoundError:
        raise JitscopeError(f"The cache layer {place} does not exist. Correct {VARIABLE}.") from None
    except BadExportError as error:
        raise JitscopeError(f"The cache layer {place} {error}. Export or copy it again.") from None
    except (OSError, RuntimeError) as error:  # the latter for a loop of links
        raise JitscopeError(unreadable(place, error)) from None


def unreadable(place: Path, error: Exception) -> str:
    fix = "Export or copy it again, and replace it by a rename."
    if isinstance(error, PermissionError):
        fix = "A cache folder is private: have its owner run `chmod -R a+rX` on it, or `jitscope cache export`."
    return f"Cannot read the cache layer {place} ({getattr(error, 'strerror', error)}). {fix}"


def _open_folder(place: Path) -> Folder:
    layer = Folder(place)
    try:
        os.scandir(layer.entries).close()
    except FileNotFoundError:
        if os.listdir(place):  # an empty one is a cache that has stored nothing yet
            raise JitscopeError(
                f"The cache layer {place} has no entries of this jitscope. Name the folder that was JITSCOPE_CACHE_DIR."
            ) from None
    return layer
