"""Names each case, in a way that every compiler and profiler accepts."""

from __future__ import annotations

import keyword
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

LONGEST = 100
_HASH_DIGITS = 8
_PLAIN = re.compile(r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*")
# What a kernel cannot be called in C, C++ or OpenCL: keywords, types, and the functions that need no declaration.
_RESERVED = re.compile(
    r"""(u?(char|short|int|long)|float|double|half|bool)\d*|u?int\d+_t|size_t|dim3|main|asm|auto|case|catch|const
    |constant|constexpr|default|delete|do|enum|explicit|export|extern|false|friend|generic|goto|inline|kernel|local
    |mutable|namespace|new|operator|pipe|private|protected|public|register|restrict|signed|sizeof|static|struct|switch
    |template|this|throw|true|typedef|typename|typeof|union|unsigned|using|virtual|void|volatile|linux|unix|complex
    |(a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|r?sqrt|cbrt|hypot|erfc?|[lt]?gamma|ceil|floor|round|trunc
    |rint|f(abs|ma|max|min|mod)|r?norm|[jy][01n])f?|abs|min|max|dot|cross|length|distance|normalize|clamp|mix|step|sign
    |select|shuffle|rotate|popcount|any|all|mad|barrier|prefetch|printf|malloc|free|mem(cpy|set|move|cmp)|qsort|rand
    |random|time|clock|div|index|read|write|exit""",
    re.VERBOSE,
)


def assign(cases: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """A symbol for each benchmark name with its parameters, such as `hdiff_blocked_nx256_float32`.

    A symbol depends on its own case alone. The exception is two benchmarks that spell the same one, as `sort_fast` and
    `sort` with kind="fast" do: neither can tell by itself, and both get a hash.
    """
    symbols = [_symbol(name, params) for name, params in cases]
    uses = Counter(symbols)
    repeats: Counter[str] = Counter()
    for index, (name, params) in enumerate(cases):
        if uses[symbols[index]] > 1:
            identity = _identity(name, params)
            symbols[index] = _hashed(symbols[index], identity + "'" * repeats[identity])
            repeats[identity] += 1
    return symbols


def _symbol(name: str, params: Mapping[str, Any]) -> str:
    words = [name]
    is_ambiguous = False
    follows_text = False
    for parameter, value in params.items():
        number = _number(value)
        if number is not None:
            separator = "_" if parameter[-1:].isdigit() else ""
            words.append(parameter + separator + number)
            follows_text = False
            continue
        text = _text(value)
        splits_two_ways = follows_text and "_" in text  # ("a", "b_c") would read as ("a_b", "c")
        if splits_two_ways or _reads_as_number(parameter, text):
            is_ambiguous = True
        stands_alone = _PLAIN.fullmatch(text) or text[:1].isalpha()
        words.append(text if stands_alone else f"{parameter} {text}")
        follows_text = True

    whole = "_".join(words)
    symbol = _escaped(whole)
    is_faithful = symbol == whole and not is_ambiguous
    if is_faithful and _is_allowed(symbol):
        return symbol
    return _hashed(symbol, _identity(name, params))


def _reads_as_number(parameter: str, text: str) -> bool:
    """Whether a text is spelled as a number would be, as n="n1" is like n=1."""
    return bool(re.fullmatch(rf"{re.escape(parameter)}_?(m?(\d.*|inf)|nan|True|False|None)", text))


def _is_allowed(symbol: str) -> bool:
    is_reserved = _RESERVED.fullmatch(symbol) or keyword.iskeyword(symbol)
    return len(symbol) <= LONGEST and not is_reserved


def _number(value: Any) -> str | None:
    """How a value that means nothing without its parameter's name is spelled. No two are spelled alike."""
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, numbers.Integral):
        return str(int(value)).replace("-", "m")
    if isinstance(value, numbers.Real):
        return repr(float(value)).replace("-", "m").replace(".", "p").replace("+", "")
    is_sequence = isinstance(value, tuple | list) and len(value) > 1
    if is_sequence and all(type(each) is int for each in value):
        return "x".join(str(_number(each)) for each in value)
    return None


def _text(value: Any) -> str:
    """A value as text, without addresses or the order of a set, which differ from one process to the next."""
    if isinstance(value, str):
        return value
    if isinstance(value, set | frozenset):
        return str(sorted(map(_text, value)))
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-f]+", "", str(value))


def _escaped(text: str) -> str:
    """Text as an identifier. C++ reserves names with two underscores in a row, and C those that start with one."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    joined = "_".join(re.findall(r"[A-Za-z0-9]+", letters))
    return joined if joined[:1].isalpha() else f"case_{joined}".rstrip("_")


def _identity(name: str, params: Mapping[str, Any]) -> str:
    return ascii((name, [(parameter, _number(value) or [_text(value)]) for parameter, value in params.items()]))


def _hashed(symbol: str, identity: str) -> str:
    digest = sha256(identity.encode()).hexdigest()[:_HASH_DIGITS]
    return f"{symbol[: LONGEST - _HASH_DIGITS - 1].rstrip('_')}_{digest}"
