"""Numbers and units as tools, locales and spreadsheets write them."""

from __future__ import annotations

import re

_MARKS = ((".", ","), (",", "."))  # a decimal mark, and what then separates thousands

_SPACING = re.compile(r"(?<=[0-9])[\s'\N{RIGHT SINGLE QUOTATION MARK}_](?=[0-9]{3}(?![0-9]))")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]{{1,30}}|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{2}}){{0,5}}(?:[{group}][0-9]{{3}}){{1,8}})"
        rf"(?:[{mark}][0-9]{{0,30}})?|[{mark}][0-9]{{1,30}})(?:[eE][+-]?[0-9]{{1,2}})?"
    )
    for mark, group in _MARKS
}
_PREFIXES = {"n": 1e-9, "nano": 1e-9, "u": 1e-6, "micro": 1e-6, "m": 1e-3, "milli": 1e-3, "": 1.0}
_PREFIXES["\N{GREEK SMALL LETTER MU}"] = 1e-6  # the micro sign folds to it
SECONDS = {prefix + unit: scale for prefix, scale in _PREFIXES.items() for unit in ("s", "sec", "second", "seconds")}
BYTES = {f"{prefix}byte": 1000.0**power for power, prefix in enumerate(["", *"kmgt"])}


def readings(text: str) -> dict[str, float]:
    """The value of `text` under each decimal mark that makes it a number: none, one or both."""
    text = _SPACING.sub("", text.removeprefix("'"))
    values = {}
    for mark, group in _MARKS:
        has_group_and_exponent = group in text and "e" in text.lower()
        if _FORMS[mark].fullmatch(text) and not has_group_and_exponent:
            values[mark] = float(text.replace(group, "").replace(mark, "."))
    return values


def is_coarse(value: float) -> bool:
    """Whether rounding has left one digit of a fraction, or none."""
    return value < 1 and float(f"{value:.0e}") == value
