"""Gives a function in C-like text another name. Every line keeps its number."""

from __future__ import annotations

import re

from jitscope.model.errors import JitscopeError

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"|^[ \t]*\#[ \t]*(?:pragma|include|error|warning|line|\d)(?:\\\n|[^\n])*",
    re.DOTALL | re.MULTILINE,
)
_DEFINITION = re.compile(r"\b(\w+)\s*\((?:[^(){};]|\((?:[^()]|\([^()]*\))*\))*\)\s*\{")
_STATEMENTS = {"if", "for", "while", "switch"}


def code_of(text: str) -> str:
    """The text with its comments, strings and pragmas blanked. What remains is where it was."""
    return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def functions_in(text: str) -> list[str]:
    return list(dict.fromkeys(name for name in _DEFINITION.findall(code_of(text)) if name not in _STATEMENTS))


def missing_entry(text: str, entry: str) -> JitscopeError:
    others = [name for name in functions_in(text) if name != entry]
    fix = f"Set entry to one of: {', '.join(others)}." if others else "Define it there."
    return JitscopeError(f"The source defines no function {entry!r}. {fix}")


def renamed(text: str, entry: str, symbol: str) -> str:
    if not re.search(rf"\b{entry}\b", code_of(text)):
        raise missing_entry(text, entry)
    if symbol == entry:
        return text
    if symbol in functions_in(text):  # a helper has the name that the entry needs
        text = _replaced(text, symbol, f"{symbol}_helper")
    return _replaced(text, entry, symbol)


def _replaced(text: str, old: str, new: str) -> str:
    """Variables and members of the same name stay. If nothing looks like a function, a macro must be making it."""
    code = code_of(text)
    places = list(re.finditer(rf"(?<![\w.])(?<!->)(?<!::){old}(?=\s*\()", code))
    if old not in functions_in(text):
        places = list(re.finditer(rf"\b{old}\b", code))
    for place in reversed(places):
        text = text[: place.start()] + new + text[place.end() :]
    return text
