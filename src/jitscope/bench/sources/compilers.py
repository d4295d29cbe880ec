"""Finds the C and CUDA compilers, and runs them."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from jitscope.model.errors import JitscopeError


def c_compiler() -> list[str] | None:
    if chosen := shlex.split(os.environ.get("CC", "")):
        return chosen
    return next(([path] for name in ("cc", "gcc", "clang") if (path := shutil.which(name))), None)


def nvcc() -> str | None:
    """On PATH, in the toolkit that the environment names, or in NVIDIA's wheel."""
    folders = [Path(os.environ[name], "bin") for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    folders += [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/cu*/bin"), reverse=True)]
    return shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(str(each.absolute()) for each in folders))


def run(command: list[str], folder: Path) -> str:
    """Returns what the compiler printed. Relative paths in the user's flags mean what they would in a shell."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise JitscopeError(f"Cannot run the compiler {command[0]}: {error.strerror}. Check CC and PATH.") from None
    if done.returncode:
        message = (done.stderr or done.stdout).replace(f"{folder}{os.sep}", "").strip()
        raise JitscopeError(f"{Path(command[0]).name} could not compile the source:\n{message}")
    return done.stdout
