"""Keeps the remote store's secrets out of a recorded command line, as in `env JITSCOPE_CACHE_KEY=... python`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

_HIDDEN = "***"
_VARIABLES = ("JITSCOPE_CACHE_KEY", "JITSCOPE_CACHE_REMOTE", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SHORTEST = 8  # a shorter value would match ordinary words
_NAME = f"(?:{'|'.join(_VARIABLES)})"
_WHOLE_WORD = rf"(?s)\A((?:--[\w-]+=)?{_NAME}=).+"
_WITHIN_CODE = rf"""({_NAME}(?:['"]\]?)?\s*[=:]\s*)(?:'[^']*'|"[^"]*"|[^\s'"]+)+"""  # of a shell, or of `python -c`
_PASSWORD_IN_URL = r"(://[^\s:/@]*:)\S+(?=@)"


def hide_secrets(command: Iterable[str]) -> list[str]:
    return list(map(_hide_in, command))


def _hide_in(word: str) -> str:
    for name in _VARIABLES:
        value = os.environ.get(name, "").strip()
        if len(value) >= _SHORTEST:
            word = word.replace(value, _HIDDEN)
    for pattern in (_WHOLE_WORD, _WITHIN_CODE, _PASSWORD_IN_URL):
        word = re.sub(pattern, rf"\1{_HIDDEN}", word)
    return word
