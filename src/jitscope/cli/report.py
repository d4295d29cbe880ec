"""`jitscope report`."""

from __future__ import annotations

import argparse
import io
import sys
from pathlib import Path
from typing import IO

from jitscope.api.files import load
from jitscope.cli import outputs
from jitscope.cli.parsing import Commands
from jitscope.model.errors import JitscopeError
from jitscope.model.recording import Recording

_REPORT_OPENINGS = (b"jitscope: ", b'{\n  "format": ')


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        "report",
        help="show a recording as text or JSON",
        description="Shows a recording. The text has the costliest rows; the JSON has all of them.",
        epilog="examples:\n  jitscope report\n  jitscope report run.db --format json -o run.json",
    )
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="a recording, or a compiler's timing report (default: the newest in .jitscope/)",
    )
    parser.add_argument("--format", choices=["text", "json"], default="text", help="default: text")
    parser.add_argument("-o", dest="output", metavar="OUT", help="write here instead of to standard output")
    return parser


def execute(options: argparse.Namespace) -> int:
    recording = load(outputs.newest() if options.file is None else options.file)
    if options.output is None:
        _render(recording, options.format, sys.stdout)
        return 0
    rendered, path = io.StringIO(), Path(options.output)
    _render(recording, options.format, rendered)
    try:
        _check_replaceable(path)
        path.write_text(rendered.getvalue(), encoding="utf-8")
    except OSError as error:
        raise JitscopeError(f"Cannot write {path}: {error.strerror}. Give -o a file in a writable folder.") from None
    return 0


def _render(recording: Recording, kind: str, stream: IO[str]) -> None:
    from jitscope.reports import as_json, text

    if kind == "json":
        stream.write(as_json.render(recording))
    else:
        text.write(recording, stream)


def _check_replaceable(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            opening = file.read(64)
        if opening and not opening.startswith(_REPORT_OPENINGS):
            raise JitscopeError(f"{path} exists and is not an earlier report. Give -o another name, or remove it.")
