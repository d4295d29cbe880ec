"""Opening stored results."""

from __future__ import annotations

import os
from pathlib import Path

from jitscope.analysis.summary import analyse
from jitscope.model.errors import JitscopeError
from jitscope.model.recording import Recording
from jitscope.store import database


def load(path: str | os.PathLike[str]) -> Recording:
    """Open a recording. Raises `JitscopeError` if the file is missing, damaged or something else."""
    file = Path(path)
    try:
        if not file.exists():
            raise JitscopeError(f"{file} does not exist. Make a recording with `jitscope run -o {file} SCRIPT`.")
        if not database.is_recording(file):
            kind = "a folder" if file.is_dir() else "empty" if not file.stat().st_size else "another kind of file"
            raise JitscopeError(f"{file} is not a jitscope recording: it is {kind}. Make one with `jitscope run`.")
    except OSError as error:
        raise JitscopeError(f"Cannot read {file}: {error.strerror}. Check the path and its permissions.") from None
    return analyse(database.read(file))
