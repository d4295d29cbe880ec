"""Fills in the kernel templates that are installed with jitscope."""

from __future__ import annotations

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("jitscope.bench", "."),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(path: str, **values: Any) -> str:
    """`path` starts at the `bench` folder."""
    return _ENVIRONMENT.get_template(path).render(values)
