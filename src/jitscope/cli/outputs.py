"""Where recordings go, and the checks that keep `-o` from destroying anything."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path

from jitscope.model.errors import JitscopeError
from jitscope.store import database, jobs

DEFAULT_FOLDER = Path(".jitscope")


def new_name(folder: Path) -> Path:
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.db"


def newest() -> Path:
    """A recording, or the logs of a run that was killed or is still going."""
    found = {path: path.stat().st_mtime_ns for path in DEFAULT_FOLDER.glob("*.db") if path.is_file()}
    found |= {folder: jobs.started_ns(folder) for folder in jobs.folders_in(DEFAULT_FOLDER)}
    if not found:
        raise JitscopeError(
            f"There is no recording in {DEFAULT_FOLDER}/. Make one with `jitscope run SCRIPT`, or name a file."
        )
    return max(found, key=found.__getitem__)


def is_free(path: Path) -> bool:
    """Whether a recording may be put here."""
    return not path.exists() or database.is_recording(path)


def check(output: str | None) -> Path:
    """Check the output before the work starts, and return its absolute path."""
    path = new_name(DEFAULT_FOLDER) if output is None else Path(output)
    try:
        if output is None and not DEFAULT_FOLDER.is_dir():
            DEFAULT_FOLDER.mkdir(exist_ok=True)
            (DEFAULT_FOLDER / ".gitignore").write_text("*\n")
        if path.is_dir() or (output or "").endswith(os.sep):
            raise JitscopeError(f"-o {output!r} is a folder. Name a file, such as {path / 'run.db'}.")
        if not is_free(path):
            raise JitscopeError(f"{path} exists and is not a jitscope recording. Give -o another name, or remove it.")
        if path.exists() and not os.access(path, os.W_OK):
            raise JitscopeError(f"{path} is read-only. Give -o another name.")
        target = path.resolve()
        if not target.parent.is_dir():
            raise JitscopeError(f"Cannot write {path}: there is no folder {path.parent}. Create it, or change -o.")
        tempfile.TemporaryFile(dir=target.parent).close()
        return target
    except (OSError, RuntimeError) as error:  # RuntimeError: a loop of links
        raise unwritable(path, error) from None


def unwritable(path: Path, error: Exception) -> JitscopeError:
    why = getattr(error, "strerror", error)
    return JitscopeError(f"Cannot write {path}: {why}. Use -o to name a file in a writable folder.")
