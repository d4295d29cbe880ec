"""Where the cache lives, and who may write there. Entries hold code that we will run."""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
from pathlib import Path

from jitscope.model.errors import JitscopeError

DEFAULT_LIMIT = 5 * 10**9

_SIZE = re.compile(r"(?P<number>\d{1,15}(?:\.\d+)?) *(?P<unit>[KMGT]?)B?", re.IGNORECASE)
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


def location() -> Path:
    """The cache's folder. The default is that of platformdirs, which cannot be imported into the user's process."""
    if chosen := os.environ.get("JITSCOPE_CACHE_DIR"):
        return located(chosen)
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return located(os.environ.get("XDG_CACHE_HOME") or usual) / "jitscope"


def located(name: str) -> Path:
    """An absolute path. It stays as it is if it needs a home or a working folder, and the process has none."""
    try:
        return Path(name).expanduser().absolute()
    except (RuntimeError, FileNotFoundError):
        return Path(name)


def check_located(root: Path) -> None:
    if not root.is_absolute():
        lacking = "that home folder is unknown" if str(root).startswith("~") else "the working folder is gone"
        raise JitscopeError(
            f"The cache folder {root} cannot be found, since {lacking}. Set JITSCOPE_CACHE_DIR to an absolute path."
        )


def size_limit() -> int:
    """The most bytes that the cache should hold."""
    text = os.environ.get("JITSCOPE_CACHE_SIZE", "").strip()
    if not text:
        return DEFAULT_LIMIT
    size = _SIZE.fullmatch(text)
    if size is None or not text.isascii():
        raise JitscopeError(f"JITSCOPE_CACHE_SIZE={text!r} is not a size. Write it like 500M or 20G.")
    return int(float(size["number"]) * _UNITS[size["unit"].upper()])


def is_shared(folder: Path) -> bool:
    """Whether the group's write and set-group-id bits are set, which is how a team says that it trusts its members."""
    both = stat.S_IWGRP | stat.S_ISGID
    return folder.stat().st_mode & both == both


def check_trusted(folder: Path) -> None:
    """Raise if a stranger could put an entry in the folder, or put another folder in its place."""
    danger = _danger(folder.resolve())
    if danger:
        raise JitscopeError(
            f"The cache folder {folder} is not safe to load code from: {danger}. Make it private (chmod 700), "
            "share it with a group that you trust (chmod 2770), or set JITSCOPE_CACHE_DIR."
        )


def _danger(folder: Path) -> str | None:
    status = folder.stat()
    if danger := open_to_everyone(folder):
        return danger
    if status.st_mode & stat.S_IWGRP and not is_shared(folder):
        return "its group can write to it"
    is_our_teams = is_shared(folder) and status.st_gid in (os.getegid(), *os.getgroups())
    if status.st_uid not in (os.geteuid(), 0) and not is_our_teams:
        return "it belongs to another user"
    return None


def open_to_everyone(place: Path) -> str | None:
    """How any user could change a file or a folder, or put another in its place."""
    if place.stat().st_mode & stat.S_IWOTH:
        return "everyone can write to it"
    for parent in place.parents:
        mode = parent.stat().st_mode
        if mode & stat.S_IWOTH and not mode & stat.S_ISVTX:
            return f"everyone can write to {parent}"
    return None


def cannot_read(root: Path, error: OSError) -> str:
    return (
        f"Cannot read the cache folder {root} ({error.strerror}). Mend its permissions, or set JITSCOPE_CACHE_DIR to a "
        "folder of your own."
    )


def cannot_write(root: Path, error: OSError) -> str:
    fix = "Make room" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "Make it writable"
    return (
        f"Cannot write to the cache folder {root} ({error.strerror}), so builds are not being stored. "
        f"{fix}, or set JITSCOPE_CACHE_DIR."
    )
