"""Finds the files that a source may include, without running a preprocessor.

It errs toward too many: `#if` is ignored, and a name stands for every file that it could mean, since drivers search
in different orders. A new file that would hide another therefore changes the result too.
"""

from __future__ import annotations

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitscope.buildcache.manifest import Input, Manifest, UntrackableError, digest

_VARYING = re.compile(rb"\b__(?:DATE|TIME|TIMESTAMP|FILE|BASE_FILE|FILE_NAME)__\b")
_TELLTALES = (b"include", b"import", b"embed", b"incbin", b"__DATE", b"__TIME", b"_FILE_")
_TRIGRAPHS = (b"??=", b"??/")  # for # and the backslash

_LINE_JOINT = re.compile(rb"\\[ \t]*\n")
_LITERAL_OR_COMMENT = re.compile(rb"""("(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_DIRECTIVE = re.compile(rb"^[ \t\f\v]*(?:#|%:)[ \t\f\v]*(?:include|include_next|import)\b(.*)", re.MULTILINE)
_QUESTION = re.compile(rb"\b__has_include(?:_next)?\b\s*\((.*)")
_NAME = re.compile(rb'\s*("[^"]+"|<[^>]+>)')
_RAW_READ = re.compile(rb"(?:#|%:)\s*embed\b|__has_embed\b|\.incbin\b|\.include\b")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

_MOST_FILES = 2000


class _Include(NamedTuple):
    name: str
    is_quoted: bool  # so it is also looked for beside the file that has it


class Includes:
    """The files that a source and its options may include, as they are at this moment."""

    def __init__(self, source: bytes, flags: Sequence[str], folders: Sequence[str]) -> None:
        """Raises `UntrackableError` if that cannot be told."""
        self.stamps: list[tuple[str, int, int]] = []  # differ between two scans if a file was written in between
        self._folders = [os.curdir, *folders]
        self._digests: dict[str, list[str]] = defaultdict(list)  # by name, for each time that it is included
        self._numbers: dict[tuple[int, int], int] = {}  # of the files, since `#pragma once` tells a link from a copy
        self._scanned: set[tuple[str, str]] = set()
        self._waiting: list[tuple[bytes, str | None]] = [(source, None)]  # texts, and the folders that they are in
        self._waiting += [(os.fsencode(flag), None) for flag in flags]
        while self._waiting:
            text, folder = self._waiting.pop()
            for include in _includes_in(text):
                self._follow(include, folder)

    @property
    def manifest(self) -> Manifest:
        return {f"#include {name}": Input(digest(*digests)) for name, digests in self._digests.items()}

    def _follow(self, include: _Include, own_folder: str | None) -> None:
        places = {str(number): folder for number, folder in enumerate(self._folders)}
        if include.is_quoted and own_folder is not None:
            places["beside"] = own_folder
        found = {}
        for place, folder in places.items():
            if file := self._read(os.path.join(folder, include.name)):
                found[place] = file
        # The order of the folders only matters where they offer different files.
        files = set(found.values())
        self._digests[include.name].append(repr(found) if len(files) > 1 else "".join(files))

    def _read(self, path: str) -> str | None:
        """A digest of a file, or None if there is none. The file will be scanned in its turn."""
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(status.st_mode):
            return None
        if not stat.S_ISREG(status.st_mode):
            raise UntrackableError(f"it includes {path}, which is not a plain file")
        with open(path, "rb") as file:
            text = file.read()
        self.stamps.append((path, status.st_mtime_ns, status.st_ctime_ns))
        self._scan_later(path, text)
        number = self._numbers.setdefault((status.st_dev, status.st_ino), len(self._numbers))
        return digest(text, str(number))

    def _scan_later(self, path: str, text: bytes) -> None:
        folder, name = os.path.split(path)
        folder = os.path.realpath(folder)
        if (folder, name) in self._scanned:
            return
        if len(self._scanned) == _MOST_FILES:
            raise UntrackableError(f"it includes over {_MOST_FILES:,} files")
        self._scanned.add((folder, name))
        self._waiting.append((text, folder))


def _includes_in(text: bytes) -> Iterator[_Include]:
    code = _code_of(text)
    if varying := _VARYING.search(code):
        raise UntrackableError(f"it uses `{varying[0].decode()}`, which differs from build to build")
    if _RAW_READ.search(code):
        raise UntrackableError("it embeds a file")
    for operand in _DIRECTIVE.findall(code):
        yield _include_of(operand)
    position = 0
    while question := _QUESTION.search(code, position):
        yield _include_of(question[1])
        position = question.start(1)


def _code_of(text: bytes) -> bytes:
    """A text with its lines joined and no comments, or nothing if it plainly has nothing of interest."""
    if any(trigraph in text for trigraph in _TRIGRAPHS):
        raise UntrackableError("it has a trigraph, which may hide an `#include`")
    lines = text.removeprefix(_BYTE_ORDER_MARK).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    joined = _LINE_JOINT.sub(b"", lines)
    if not any(telltale in joined for telltale in _TELLTALES):
        return b""
    return _LITERAL_OR_COMMENT.sub(lambda match: match[1] or b" ", joined)


def _include_of(operand: bytes) -> _Include:
    name = _NAME.match(operand)
    if name is None:
        raise UntrackableError(f"it names an included file through a macro (`{os.fsdecode(operand.strip()[:40])}`)")
    return _Include(os.fsdecode(name[1][1:-1]), is_quoted=name[1].startswith(b'"'))
