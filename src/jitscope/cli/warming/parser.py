"""The arguments of `jitscope cache warm`. The rest is only imported when it runs."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from jitscope.cli.parsing import Commands

if TYPE_CHECKING:
    from jitscope.buildcache.store import Store

_TRUST = "This imports and runs what the recording names, so use only a recording from someone whom you trust."
_MOST_PROCESSES = 256


def add_parser(actions: Commands) -> None:
    parser = actions.add_parser("warm", help=warm.__doc__, description=f"{warm.__doc__}\n\n{_TRUST}")
    parser.epilog = "example:\n  jitscope run --cache -o run.db app.py\n  jitscope cache warm run.db -j 4"
    parser.add_argument("recording", metavar="RECORDING", type=Path, help="of a run with --cache")
    parser.add_argument(
        "-j", dest="jobs", metavar="N", type=_count, help="the number of processes (default: what fits the machine)"
    )
    parser.set_defaults(action=warm)


def _count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= _MOST_PROCESSES):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {_MOST_PROCESSES}")
    return int(text)


def warm(store: Store, options: argparse.Namespace) -> int:
    """build what a recorded run needed, without running the program"""
    from jitscope.cli.warming import command

    return command.warm(store, options.recording, options.jobs)
