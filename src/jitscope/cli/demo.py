"""`jitscope demo`."""

from __future__ import annotations

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from jitscope.cli import run
from jitscope.cli.parsing import Commands
from jitscope.model.errors import JitscopeError

PROGRAM = Path(__file__).parents[1] / "demo" / "heat.py"


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        "demo",
        help="profile a small heat solver that has some common mistakes",
        description="Profiles a small Numba heat solver that has some common mistakes.",
        epilog="example:\n  jitscope demo",
    )
    return parser


def execute(_: argparse.Namespace) -> int:
    if find_spec("numba") is None:
        raise JitscopeError("The demo needs Numba. Install it with `pip install numba`.")
    print(f"jitscope run {PROGRAM}", file=sys.stderr, flush=True)
    return run.profile([sys.executable, str(PROGRAM)], None, False)
