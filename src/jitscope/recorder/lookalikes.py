"""Finds builds whose source, in C or OpenCL C, differs only in names or in a few constants."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from hashlib import sha1
from itertools import pairwise
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from jitscope.model import vocabulary
from jitscope.model.wording import names

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds

# Sources are kept until the recording ends, and compared then, so both get a budget.
_MAX_CHARACTERS = 20_000_000
_BUDGET_S = 1.0

_MAX_CONSTANTS = 3  # kernels that differ in more are different kernels
_SHOWN_VALUES = 3

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*"|\.?\d(?:[eEpP][+-]|[\w.])*|\w+|\S')
_NUMBER = re.compile(r"\.?\d")
_DEFINITION = re.compile(r"-D\s*(\w+)=(\S+)")
_KERNEL = re.compile(r"\b(?:__)?kernel\b[^;{]*?\bvoid\s+(?:__attribute__\s*\(\(.*?\)\)\s*)*(\w+)\s*\(")
# The words that stand before a name where it is declared.
_DECLARING = re.compile(
    r"(?:u?(?:char|short|int|long)|half|float|double)\d*|\w+_t|void|bool|(?:un)?signed|const|volatile|define"
    r"|(?:__)?(?:restrict|global|local|constant|private|attribute)(?:__)?"
)
# What stands before a minus that is a number's sign, and not a subtraction.
_BEFORE_A_SIGN = frozenset("=(,*/+?:<>[{")
_ANY_NUMBER = "\0"


def kernel_names(source: str) -> list[str]:
    """The kernels that OpenCL source defines."""
    return _KERNEL.findall(source)


class Source(NamedTuple):
    """A build's source, taken apart."""

    build: Build
    shape: bytes  # a digest of all but the following
    names: list[str]  # those that it declares
    constants: list[str]


class Lookalikes:
    """Remarks on each build whose source is that of an earlier one, but for names or constants."""

    def __init__(self, builds: Builds) -> None:
        self._builds = builds
        self._texts: dict[Build, str] = {}  # not compared yet
        self._characters = 0

    def add(self, build: Build, source: str, options: str = "") -> None:
        """Note what a build gave the compiler. A build may do so several times."""
        if self._characters + len(source) > _MAX_CHARACTERS:
            return
        self._characters += len(source)
        options = _DEFINITION.sub(r"#define \1 = \2", options)
        self._texts[build] = f"{self._texts.get(build, '')}\n{options}\n{source}"

    def forget(self) -> None:
        self._texts, self._characters = {}, 0

    def remark(self) -> None:
        """Compare the sources that have come since last time."""
        texts = self._texts
        self.forget()
        if len(texts) < 2:
            return
        deadline = monotonic() + _BUDGET_S
        groups: dict[bytes, list[list[Source]]] = {}
        for build, text in sorted(texts.items(), key=lambda item: len(item[1])):
            if monotonic() > deadline:
                break
            is_explained = build.failed or build.reason in (vocabulary.REDEFINED, vocabulary.ARGUMENTS)
            if not is_explained:
                source = _take_apart(build, text)
                _join(groups.setdefault(source.shape, []), source)
        for same_shape in groups.values():
            for group in same_shape:
                self._remark_on(sorted(group, key=lambda source: source.build.id))

    def _remark_on(self, group: list[Source]) -> None:
        """All but the first of a group could have been saved."""
        identifier, message = _describe(group)
        for source in group[1:]:
            self._builds.remark(source.build, identifier, message, group[1].build.file, group[1].build.line)


def _take_apart(build: Build, text: str) -> Source:
    """Number the names that the text declares, and take out its constants. Any other word stays as it is."""
    text = _COMMENT.sub(" ", text)
    kernels = set(kernel_names(text))
    declared: dict[str, str] = {}
    shape, constants = [], []
    previous = ""
    for token in _tokens(text):
        if _NUMBER.match(token.removeprefix("-")):
            constants.append(token)
            shape.append(_ANY_NUMBER)
        elif previous == "." or not token.isidentifier():  # a member, such as `.x`, is not the variable `x`
            shape.append(token)
        else:
            if token not in declared and (token in kernels or _declares(previous, token)):
                declared[token] = f"${len(declared)}"
            shape.append(declared.get(token, token))
        if token != "*":
            previous = token
    digest = sha1(" ".join(shape).encode(errors="replace"), usedforsecurity=False).digest()
    return Source(build, digest, list(declared), constants)


def _tokens(text: str) -> Iterator[str]:
    """The text's tokens. A number includes its sign."""
    sign = previous = ""
    for token, following in pairwise([*_TOKEN.findall(text), ""]):
        if token == "-" and previous in _BEFORE_A_SIGN and _NUMBER.match(following):
            sign = token
        else:
            yield sign + token
            sign = ""
        previous = token


def _declares(previous: str, word: str) -> bool:
    return bool(_DECLARING.fullmatch(previous)) and not _DECLARING.fullmatch(word)


def _join(groups: list[list[Source]], source: Source) -> None:
    """Add a source to the first of these groups, all of its shape, that has nearly its constants."""
    for group in groups:
        changes = {(old, new) for old, new in zip(group[0].constants, source.constants, strict=True) if old != new}
        if len(changes) <= _MAX_CONSTANTS:
            group.append(source)
            return
    groups.append([source])


def _describe(group: Sequence[Source]) -> tuple[str, str]:
    """The remark's id, and a clause that says how the sources differ."""
    subject = f"{len(group):,} kernels ({names(source.build.name for source in group)})"
    columns = zip(*(source.constants for source in group), strict=True)
    varying = list(dict.fromkeys(values for values in columns if len(set(values)) > 1))
    if not varying:
        has_other_names = any(source.names != group[0].names for source in group)
        how = "differ only in names" if has_other_names else "have the same code"
        return vocabulary.ALIKE_BUT_NAMES, f"{subject} {how}"

    values = list(dict.fromkeys(varying[0]))
    shown = ", ".join(values[:_SHOWN_VALUES])
    if len(values) > _SHOWN_VALUES:
        shown += ", ..."
    what = f"a constant ({shown})" if len(varying) == 1 else f"{len(varying)} constants (the first is {shown})"
    return vocabulary.ALIKE_BUT_CONSTANTS, f"{subject} differ only in {what}"
