"""The `%%jitscope` cell magic."""

from __future__ import annotations

import ast
import keyword
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import display

from jitscope.api.live import record
from jitscope.model.errors import JitscopeError
from jitscope.model.recording import Recording
from jitscope.reports import formats


def load(shell: Any) -> None:
    def jitscope(line: str, cell: str) -> Any:
        """Run the cell, then show where its build and kernel time went.

        `%%jitscope --passes -o report.html recording` also writes the full page, and keeps the recording.
        """
        __tracebackhide__ = True
        options = parse_argstring(jitscope, line)
        output = None if options.output is None else Path(options.output.strip("\"'")).expanduser().absolute()
        _check(options.name, output)
        statements, last = _compiled(shell, cell)
        recording = None
        try:
            with record(passes=options.passes) as recording:
                exec(statements, shell.user_global_ns, shell.user_ns)
                return eval(last, shell.user_global_ns, shell.user_ns) if last else None
        finally:  # a cell that fails or is interrupted still shows what it has built
            if recording is not None:
                _hand_over(shell, recording, options.name, output)

    for add in (
        argument("name", nargs="?", metavar="NAME", help="keep the recording in this variable"),
        argument("--passes", action="store_true", help="also record each compiler pass"),
        argument("-o", dest="output", metavar="OUT", help="also write a report; OUT ends in .html, .md, .csv or .json"),
        magic_arguments(),
    ):
        add(jitscope)
    shell.register_magic_function(jitscope, magic_kind="cell")


def _is_variable_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _check(name: str | None, output: Path | None) -> None:
    """Refuse bad options before the cell runs, which may take long."""
    if name is not None and not _is_variable_name(name):
        raise UsageError(f"{name!r} cannot name a variable. Write `%%jitscope recording`, or `-o FILE` for a report.")
    try:
        if output:
            formats.check_replaceable(output)
    except JitscopeError as error:
        raise UsageError(str(error)) from None


def _compiled(shell: Any, cell: str) -> tuple[Any, Any]:
    """The cell's statements, and its last expression if it has one to show.

    The text is registered as IPython does it, since frameworks read their functions' source. Blank lines stand for
    the magic's own line and for those that IPython strips, so that line numbers are those of the cell.
    """
    skipped = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "\n" * (1 + skipped) + shell.transform_cell(cell)
    name = shell.compile.cache(source, max(shell.execution_count - 1, 0), raw_code=source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    last = None
    ends_in_expression = tree.body and isinstance(tree.body[-1], ast.Expr)
    if ends_in_expression and not shell.displayhook.semicolon_at_end_of_expression(source):
        last = shell.compile(ast.Expression(tree.body.pop().value), name, "eval")
    return shell.compile(tree, name, "exec"), last


def _hand_over(shell: Any, recording: Recording, name: str | None, output: Path | None) -> None:
    recording.command = ["%%jitscope"]  # rather than the kernel's own command line
    if name:
        shell.user_ns[name] = recording
    display(recording)
    try:
        if output:
            formats.save(recording, output)
    except JitscopeError as error:
        raise UsageError(str(error)) from None
