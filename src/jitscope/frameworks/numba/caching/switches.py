"""The settings that can neither be read back nor undone: LLVM's options, and Numba's rules for casts."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks

MEASURES = "the build cache"  # what a warning says is lost with a hook point

_CAST_SETTERS = (
    "TypeCastingRules.promote",
    "TypeCastingRules.safe",
    "TypeCastingRules.unsafe",
    "TypeManager.set_promote",
    "TypeManager.set_safe_convert",
    "TypeManager.set_unsafe_convert",
)

log: list[str] = []  # of the calls that have set them
listeners: list[Callable[[], None]] = []  # called before each of those takes effect

_llvm_hooks: list[Hooks] = []


def watch_llvm(hooks: Hooks) -> None:
    if not _llvm_hooks:  # both the recorder and the cache see the import
        _llvm_hooks.append(hooks)
        hooks.wrap("llvmlite.binding.options:set_option", MEASURES, lambda name, option: _note(option))


def watch_casts(hooks: Hooks) -> None:
    """Call this once Numba has made its own rules."""
    for method in _CAST_SETTERS:
        hooks.wrap(f"numba.core.typeconv.typeconv:{method}", MEASURES, functools.partial(_note_cast, method))


def _note_cast(method: str, holder: object, *arguments: object) -> None:
    rules = sys.modules["numba.core.typeconv.rules"]
    if holder in (rules.default_casting_rules, rules.default_type_manager):
        _note(f"{method}{arguments}")


def _note(change: str) -> None:
    for listener in listeners:
        listener()
    log.append(change)
