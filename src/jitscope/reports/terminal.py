"""Helpers for text on a terminal."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import IO

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from jitscope.model.wording import printable

PIPE_WIDTH = 120


def console(stream: IO[str]) -> Console:
    """Nothing that is printed through it is read as markup."""
    width = None if stream.isatty() or "COLUMNS" in os.environ else PIPE_WIDTH
    return Console(file=stream, width=width, markup=False, highlight=False, emoji=False, force_jupyter=False)


def write(parts: Callable[[int], Iterable[RenderableType]], stream: IO[str]) -> None:
    """`parts` gets the width. Blank lines separate what it gives."""
    screen = console(stream)
    with screen.capture() as captured:
        for position, part in enumerate(parts(screen.width)):
            screen.print(*[""] * bool(position), end="\n" * bool(position))
            screen.print(part)
    text = "".join(line.rstrip() + "\n" for line in captured.get().splitlines())
    encoding = screen.encoding
    stream.write(text.encode(encoding, "replace").decode(encoding))


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def location(file: str | None, line: int | None) -> str:
    """Relative to the current folder if it is inside it, and to site-packages if it is in a library."""
    if file is None:
        return ""
    if cell := _cell_name(file):
        return cell if line is None else f"{cell}:{line}"
    _, in_library, inner = file.rpartition(f"-packages{os.sep}")
    short = inner if in_library else file.removeprefix(os.getcwd() + os.sep)
    return short if line is None else f"{short}:{line}"


def _cell_name(file: str) -> str | None:
    """Such as "In[3]", if the file is one that IPython made up for a cell that it has run."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    compiler = getattr(get_shell and get_shell(), "compile", None)
    found = compiler.format_code_name(file) if compiler and hasattr(compiler, "format_code_name") else None
    return str(found[1]) if found else None


def table(*headings: str) -> Table:
    """A heading that starts with "<" is a column of text, which gives way on a narrow screen. Others are figures."""
    result = Table(box=None, pad_edge=False, padding=(0, 1), header_style="bold")
    for heading in headings:
        if heading.startswith("<"):
            result.add_column(heading[1:], overflow="fold")
        else:
            result.add_column(heading, justify="right", no_wrap=True)
    return result
