"""The argument parser that all commands use."""

from __future__ import annotations

import argparse
from typing import Any, NoReturn

from jitscope.model.errors import JitscopeError

Commands = Any  # what `add_subparsers` returns; argparse has no public name for it


class Parser(argparse.ArgumentParser):
    """Fails with one line. Takes no abbreviations, which a later flag could make ambiguous."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise JitscopeError(f"{message}. See `{self.prog} --help`.")
