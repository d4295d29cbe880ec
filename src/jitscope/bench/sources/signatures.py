"""Reads a function's parameters from preprocessed C or CUDA."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitscope.bench.sources.renaming import code_of

_BRACKETS = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"
_ATTRIBUTE = re.compile(rf"\b(?:__attribute__|__declspec|alignas|_Alignas|__launch_bounds__)\s*{_BRACKETS}")
_QUALIFIERS = {
    *("const", "volatile", "restrict", "__restrict", "__restrict__", "register", "static", "extern", "inline"),
    *("__extension__", "__grid_constant__", "std"),
}
_INTEGER_WORDS = {"char", "short", "int", "long", "signed", "unsigned"}
_INTEGER_BYTES = {"char": 1, "short": 2, "long": 8}
_COMPLEX_WORDS = {"_Complex", "__complex__", "complex"}
_NAMED = {"float": "f4", "double": "f8", "_Float16": "f2", "half": "f2", "__half": "f2", "_Bool": "?", "bool": "?"}
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double|half)(?:1|2|3|4|8|16)?")


@dataclass(frozen=True)
class Parameter:
    """A parameter or a result. `dtype` is that of the value or of its target; None for void, structs and the like."""

    declaration: str
    dtype: Any
    pointers: int = 0
    const: bool = False
    vector: bool = False  # `dtype` is that of one lane
    local: bool = False  # OpenCL's __local

    @property
    def is_real_scalar(self) -> bool:
        """Whether its type, pointers aside, is a single real number."""
        if self.dtype is None or self.vector:
            return False
        return bool(self.dtype.kind != "c")


@dataclass(frozen=True)
class Signature:
    result: Parameter
    parameters: list[Parameter]


def read(preprocessed: str, name: str) -> Signature | None:
    """The signature of a function, or None if the text does not define it."""
    code = _ATTRIBUTE.sub(" ", code_of(preprocessed))
    found = re.search(rf"\b{name}\s*({_BRACKETS})\s*(?:noexcept\s*)?\{{", code)
    if found is None:
        return None
    aliases = _aliases(code[: found.start()])
    before = code[max(code.rfind(mark, 0, found.start()) for mark in ";{}") + 1 : found.start()]
    declarations = [each for each in _split(found[1][1:-1]) if each not in ("", "void")]
    return Signature(parameter(before, aliases), [parameter(each, aliases) for each in declarations])


def parameter(declaration: str, aliases: dict[str, str]) -> Parameter:
    declaration = " ".join(declaration.split())
    bare = re.sub(r"\[[^\]]*\]", "", declaration.partition("=")[0])
    pointers = bare.count("*") or int("[" in declaration)
    words = re.findall(r"\w+", bare.partition("*")[0])
    const = "const" in words
    words = [word for word in words if word not in _QUALIFIERS]
    if words and words[0] in aliases:
        remaining = {name: meaning for name, meaning in aliases.items() if name != words[0]}
        meant = parameter(aliases[words[0]], remaining)
        return Parameter(declaration, meant.dtype, pointers + meant.pointers, const or meant.const, meant.vector)
    vector = _VECTOR.fullmatch(words[0]) if words else None
    if vector is None or vector[2] == words[0]:
        return Parameter(declaration, _dtype(words), pointers, const)
    # A type of OpenCL's or CUDA's, such as uint or float4
    is_unsigned, element = vector.groups()
    words = [element.replace("longlong", "long")]
    if is_unsigned:
        words.insert(0, "unsigned")
    return Parameter(declaration, _dtype(words), pointers, const, vector=vector[0][-1].isdigit())


def _dtype(words: list[str]) -> Any:
    """The NumPy type for the words of a C type, or None."""
    present = set(words)
    if words[:1] == ["enum"]:
        return np.dtype("i4")
    if not words or words[0] not in _INTEGER_WORDS | _COMPLEX_WORDS | _NAMED.keys():
        return None
    if present & _COMPLEX_WORDS:
        if "float" in present:
            return np.dtype(np.complex64)
        return np.dtype(np.clongdouble if "long" in present else np.complex128)
    if present >= {"long", "double"}:
        return np.dtype(np.longdouble)
    if words[0] in _NAMED:
        return np.dtype(_NAMED[words[0]])
    size = next((size for word, size in _INTEGER_BYTES.items() if word in present), 4)
    kind = "u" if "unsigned" in present else "i"
    return np.dtype(f"{kind}{size}")


def _aliases(code: str) -> dict[str, str]:
    """What each simple `typedef` and `using` stands for. CUDA's own vector types are known by name."""
    aliases = dict(re.findall(r"\busing\s+(\w+)\s*=([^;{}()]+);", code))
    for meaning, name in re.findall(r"\btypedef\s([^;{}(),]+?)\b(\w+)\s*(?:\[[^;]*\]\s*)?;", code):
        if name not in _NAMED and name not in meaning.split():
            aliases[name] = meaning
    return aliases


def _split(parameters: str) -> list[str]:
    """Split at the commas that are outside all brackets."""
    parts = [""]
    depth = 0
    for character in parameters:
        if character in "([<":
            depth += 1
        elif character in ")]>":
            depth -= 1
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]
