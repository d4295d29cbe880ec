"""Small phrases that messages and reports share."""

from __future__ import annotations

from collections.abc import Iterable


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def names(items: Iterable[str], most: int = 3) -> str:
    """Each name once, as in "`a`, `b`, `c` and 2 more"."""
    quoted = [f"`{item}`" for item in dict.fromkeys(items)]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most} more"]
    if len(quoted) <= 1:
        return "".join(quoted)
    return f"{', '.join(quoted[:-1])} and {quoted[-1]}"


def duration(seconds: float | None) -> str:
    """Three significant digits, or a dash for unknown."""
    if seconds is None:
        return "-"
    if seconds == 0 or seconds >= 999.5:
        return f"{seconds:,.0f} s"
    unit, per_second = _unit_for(seconds)
    value = seconds * per_second
    if value >= 99.95:
        return f"{value:.0f} {unit}"
    if value >= 9.995:
        return f"{value:.1f} {unit}"
    return f"{value:.2f} {unit}"


def _unit_for(seconds: float) -> tuple[str, float]:
    """The largest unit in which a time rounds to 1 or more, and how many of it make a second."""
    for unit, per_second in (("s", 1.0), ("ms", 1e3), ("us", 1e6)):
        if seconds * per_second >= 0.9995:
            return unit, per_second
    return "ns", 1e9


def figure(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def size(count: int) -> str:
    """A number of bytes, in decimal units."""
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
    """A share in whole percent, or nothing for a part of zero."""
    if not part:
        return ""
    if part < total * 0.005:
        return "<1%"
    return f"{part / total:.0%}"
