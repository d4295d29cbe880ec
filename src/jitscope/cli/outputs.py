"""Where recordings go, and the checks that keep `-o` from destroying anything."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path

from jitscope.model.errors import JitscopeError
from jitscope.store import database

DEFAULT_FOLDER = Path(".jitscope")


def new_name(folder: Path) -> Path:
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.db"


def newest() -> Path:
    found = [path for path in DEFAULT_FOLDER.glob("*.db") if path.is_file()]
    if not found:
        raise JitscopeError(
            f"There is no recording in {DEFAULT_FOLDER}/. Make one with `jitscope run SCRIPT`, or name a file."
        )
    return max(found, key=lambda path: path.stat().st_mtime_ns)


def is_free(path: Path) -> bool:
    """Whether a recording may be put here."""
    return not path.exists() or database.is_recording(path)


def prepare(output: str | None) -> tuple[Path, Path]:
    """Check the output before the program starts. Return its absolute path, and a new folder for the logs.

    The logs lie beside the output, which on a cluster is a place that every host can reach.
    """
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
        # JITSCOPE_LOGS separates folders as PATH does, so it cannot hold one with the separator in its name.
        beside = None if os.pathsep in str(target.parent) else target.parent
        tempfile.TemporaryFile(dir=target.parent).close()
        return target, Path(tempfile.mkdtemp(prefix=".jitscope-logs-", dir=beside))
    except (OSError, RuntimeError) as error:  # RuntimeError: a loop of links
        why = getattr(error, "strerror", error)
        raise JitscopeError(f"Cannot write {path}: {why}. Use -o to name a file in a writable folder.") from None
