"""Splits the options that the driver gets into folders to search, and the rest."""

from __future__ import annotations

import re
from typing import NamedTuple

from jitscope.buildcache.manifest import UntrackableError

_WORD = re.compile(r'(?:"[^"]*"|\S)+')

# Options that make the compiler read no file, and write none.
_PLAIN = re.compile(r"-[DU].+|-cl-[\w.=-]+|-w|-W[\w=-]+|-O\w?", re.DOTALL)
_WITH_VALUE = ("-D", "-U", "-I")


class Options(NamedTuple):
    """A build's options."""

    flags: list[str]  # all but `-I`
    folders: list[str]  # those of `-I`. A key holds what is found in them, and not where they are.


def parse(text: str) -> Options:
    """Raises `UntrackableError` for an option whose inputs are unknown."""
    options = Options([], [])
    words = iter(_WORD.findall(text))
    for word in words:
        option = word + next(words, "") if word in _WITH_VALUE else word
        if option.startswith("-I"):
            options.folders.append(_folder(option.removeprefix("-I")))
        elif _PLAIN.fullmatch(option):
            options.flags.append(option)
        elif option.startswith("-g"):
            raise UntrackableError(f"`{option}` puts the paths of this build into the code")
        else:
            raise UntrackableError(f"the cache does not know what the option `{option}` makes the driver read")
    return options


def _folder(word: str) -> str:
    folder = word.replace('"', "")
    if not folder or folder.startswith(("-", "=", "$", "'")) or "\\" in folder:
        raise UntrackableError(f"drivers differ in how they read `-I {word}`")
    return folder
