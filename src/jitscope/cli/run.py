"""`jitscope run`."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from jitscope.analysis.summary import analyse
from jitscope.cli import outputs, process
from jitscope.cli.parsing import Commands
from jitscope.model.errors import JitscopeError
from jitscope.model.records import Capture
from jitscope.recorder import environment
from jitscope.store import database, merge

_USAGE = """jitscope run [-o FILE] [-q] [--passes] [--hotspots] [--cache] [--wait] [--cuda] SCRIPT [ARGS]
       jitscope run [...] -m MODULE [ARGS]
       jitscope run [...] -- COMMAND [ARGS]"""


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        "run",
        usage=_USAGE,
        help="run a program, and say where its time went",
        description="Runs a program untouched, then prints a summary to standard error.",
        epilog="examples:\n  jitscope run app.py --steps 100\n  jitscope run -o tests.db -- pytest -x",
    )
    parser.add_argument("-o", dest="output", metavar="FILE", help="the recording (default: a new file in .jitscope/)")
    parser.add_argument("-q", dest="quiet", action="store_true", help="print nothing; only write the recording")
    parser.add_argument("--passes", action="store_true", help="time each compiler pass, and see what it changed")
    parser.add_argument("--hotspots", action="store_true", help="sample the Python functions that builds spend time in")
    parser.add_argument("--cache", action="store_true", help="skip builds that an earlier run has done")
    parser.add_argument("--wait", action="store_true", help="wait for each JAX or torch call, to get its true time")
    parser.add_argument("--cuda", action="store_true", help="time every CUDA kernel and copy on the GPU, through CUPTI")
    parser.add_argument("--program", action="append", default=[], help=argparse.SUPPRESS)
    return parser


def mark_program(argv: Sequence[str]) -> list[str]:
    """Hide the program's own arguments from argparse, which would take its flags and drop its `--`."""
    end = next((len(words) for words in (["run"], ["cache", "verify"]) if list(argv[: len(words)]) == words), None)
    if end is None:
        return list(argv)
    while end < len(argv) and argv[end].startswith("-") and argv[end] not in ("--", "-"):
        if argv[end].startswith("-m"):
            break
        end += 2 if argv[end] in ("-o", "-qo") else 1
    return [*argv[:end], *(f"--program=:{word}" for word in argv[end:])]


def execute(options: argparse.Namespace) -> int:
    extras = {name: getattr(options, name) for name in ("passes", "hotspots", "cache", "wait", "cuda")}
    return profile(command_of(options), options.output, options.quiet, **extras)


def profile(command: list[str], output: str | None, quiet: bool, **extras: bool) -> int:
    capture, target = record(command, output, **extras)
    status = capture.exit_status or 0
    saved = _save(capture, target)
    if sys.stderr and not (quiet and saved == target):
        with contextlib.suppress(OSError):  # a closed standard error must not change the program's status
            _summarise(capture, target, saved, quiet)
    return process.end_like(status or (0 if saved else 2))


def record(command: list[str], output: str | None, **extras: bool) -> tuple[Capture, Path]:
    """Run the program. Return what was measured, and where it should be saved."""
    target, logs = outputs.prepare(output)
    environ = dict(os.environ)
    environment.request(str(logs), **extras)
    environment.follow(environ, str(logs))
    try:
        status, started, wall = process.run(command, environ)
        capture = merge.merge(logs, started, wall)
    finally:
        shutil.rmtree(logs, ignore_errors=True)
    capture.command, capture.exit_status = command, status
    return capture, target


def command_of(options: argparse.Namespace) -> list[str]:
    words = [word[1:] for word in options.program]
    if not words or words in (["--"], ["-m"]):
        raise JitscopeError("Say what to run: `jitscope run SCRIPT`, `-m MODULE` or `-- COMMAND`.")
    if words[0] == "--":
        if not shutil.which(words[1]) and words[1].endswith(".py"):
            raise JitscopeError(f"{words[1]} is not a command. For a script, leave out the `--`.")
        return words[1:]
    if not words[0].startswith("-") and not os.path.exists(words[0]):
        hint = (
            f"For a command, write `jitscope run -- {words[0]} ...`." if shutil.which(words[0]) else "Check the path."
        )
        raise JitscopeError(f"There is no script {words[0]}. {hint}")
    if words[0].startswith("-m") and not _is_importable(module := words[0][2:] or words[1]):
        raise JitscopeError(
            f"There is no module {module}. Check its name, and that it is installed for {sys.executable}."
        )
    return [sys.executable, *words]


def _is_importable(module: str) -> bool:
    """Only the top level is looked up: finding a submodule would run its package."""
    top = module.partition(".")[0]
    return bool(top and (top in sys.modules or PathFinder.find_spec(top, [os.getcwd()]) or find_spec(top)))


def _save(capture: Capture, target: Path) -> Path | None:
    """If the program has removed the folder or taken the name meanwhile, keep the recording some other way."""
    for path in (target, outputs.new_name(target.parent), outputs.new_name(Path.cwd())):
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if outputs.is_free(path):
                database.save(capture, path)
                return path
    return None


def _summarise(capture: Capture, target: Path, saved: Path | None, quiet: bool) -> None:
    from jitscope.reports import (
        terminal,
        text,
    )  # rich is slow to import, and the program should not wait for it

    if not quiet:
        print(file=sys.stderr)
        text.write(analyse(capture), sys.stderr)
    if saved != target:
        print(f"jitscope: {target} could not be written, or now holds another file.", file=sys.stderr)
    if saved:
        print(f"\nRecording: {terminal.location(str(saved), None)}", file=sys.stderr)
    sys.stderr.flush()
