"""Small phrases that messages and reports share."""

from __future__ import annotations

from collections.abc import Iterable


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def names(items: Iterable[str], most: int = 3) -> str:
    """Each name once, as in "`a`, `b`, `c` and 2 more"."""
    quoted = [f"`{item}`" for item in dict.fromkeys(items)]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def duration(seconds: float | None) -> str:
    """Three significant digits, or a dash for unknown."""
    if seconds is None:
        return "-"
    if seconds == 0 or seconds >= 999.5:
        return f"{seconds:,.0f} s"
    unit, scale = next((each for each in _UNITS if seconds * each[1] >= 0.9995), _UNITS[-1])
    value = seconds * scale
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f} {unit}"


_UNITS = (("s", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9))


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{figure(count / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def printable(text: str) -> str:
    """Text from the user's program, with control characters made visible so that they do nothing."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def clipped(text: str, most: int) -> str:
    """Printable, and no longer than `most` characters."""
    text = printable(text[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def percent(part: float, total: float) -> str:
    """Nothing for a part of zero."""
    return "" if not part else "<1%" if part < total * 0.005 else f"{part / total:.0%}"
