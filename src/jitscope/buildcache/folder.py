"""Where the cache lives, and who may write there. Entries hold code that we will run."""

from __future__ import annotations

import os
import re
import stat
import sys
from pathlib import Path

from jitscope.model.errors import JitscopeError

DEFAULT_LIMIT = 5 * 10**9


def location() -> Path:
    """As platformdirs would choose, which cannot be imported into the user's process."""
    if chosen := os.environ.get("JITSCOPE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or usual, "jitscope").expanduser().absolute()


def size_limit() -> int:
    text = os.environ.get("JITSCOPE_CACHE_SIZE", "").strip()
    if not text:
        return DEFAULT_LIMIT
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kMGT]?)B?", text, re.IGNORECASE)):
        raise JitscopeError(f"JITSCOPE_CACHE_SIZE={text!r} is not a size. Write it like 500M or 20G.")
    return int(float(match[1]) * 1000 ** " KMGT".index(match[2].upper() or " "))


def is_shared(folder: Path) -> bool:
    """Setting the group's write and set-group-id bits is how a team says that it trusts its members."""
    both = stat.S_IWGRP | stat.S_ISGID
    return folder.stat().st_mode & both == both


def check_trusted(folder: Path) -> None:
    """Raise if a stranger could put an entry in the folder, or put another folder in its place."""
    real = folder.resolve()
    info, groups = real.stat(), {os.getegid(), *os.getgroups()}
    ours = info.st_uid in (os.geteuid(), 0) or (is_shared(real) and info.st_gid in groups)
    problem = None
    if info.st_mode & stat.S_IWOTH:
        problem = "everyone can write to it"
    elif info.st_mode & stat.S_IWGRP and not is_shared(real):
        problem = "its group can write to it"
    elif not ours:
        problem = "it belongs to another user"
    for parent in real.parents:
        mode = parent.stat().st_mode
        if mode & stat.S_IWOTH and not mode & stat.S_ISVTX:
            problem = problem or f"everyone can write to {parent}"
    if problem:
        raise JitscopeError(
            f"The cache folder {folder} is not safe to load code from: {problem}. Make it private (chmod 700), "
            "share it with a group that you trust (chmod 2770), or set JITSCOPE_CACHE_DIR."
        )
