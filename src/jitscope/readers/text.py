"""From the bytes of a build log to plain lines and numbers."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator

# The digits are bounded so that no sum can overflow. LLVM follows the locale, hence the comma.
DECIMAL = r"[0-9]{1,12}+[.,][0-9]{1,12}+"

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\(B)")
_LONGEST_LINE = 20_000  # nvcc lists every input of a link on one line; no other row comes close


def decode(data: bytes) -> str:
    # Windows PowerShell redirects output as UTF-16.
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace")


def without_colour(text: str) -> str:
    return _ESCAPE.sub("", text)


def lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each line that could belong to a report, and whether its end is there: if not, it may be only half a line."""
    for line in without_colour(text).splitlines(keepends=True):
        if len(line) <= _LONGEST_LINE and (stripped := line.rstrip()):
            yield stripped.replace("\N{NO-BREAK SPACE}", " "), line.endswith(("\n", "\r"))


def number(digits: str) -> float:
    return float(digits.replace(",", "."))
