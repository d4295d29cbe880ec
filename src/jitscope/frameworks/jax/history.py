"""What has been traced and compiled of each function, to compare the next build with."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from jax._src import config, pjit

from jitscope.frameworks.jax import causes, functions
from jitscope.frameworks.jax.causes import NEAREST_OF, Cause, Variant
from jitscope.frameworks.jax.functions import Function
from jitscope.model import vocabulary


class History:
    def __init__(self) -> None:
        self._variants: dict[str, deque[Variant]] = {}
        self._types: dict[object, deque[Sequence[Any]]] = defaultdict(lambda: deque(maxlen=NEAREST_OF))
        # The cause of each function's last trace, and the derived functions that have been built since.
        self._latest: dict[tuple[str | None, int | None], tuple[Cause | None, set[str]]] = {}
        self._came_late = pjit._infer_params_cached.cache_info().currsize > 0

    def explain_trace(self, function: Function, traced: Any, key: Sequence[Any], names: Sequence[str]) -> Cause | None:
        """`traced` is the callable itself, and `key` the rest of what JAX's cache of traces was asked for."""
        if function.identity not in self._variants:
            self._variants[function.identity] = deque(self._before_recording(function, key), maxlen=NEAREST_OF)
        earlier, now = self._variants[function.identity], _variant(traced, config.trace_context(), key)
        cause = causes.of_trace(earlier, now, names) if earlier else None
        self._latest[function.file, function.line] = cause, set()
        earlier.append(now)
        return cause

    def explain_derived(self, function: Function, avals: Sequence[Any], names: Sequence[str]) -> Cause | None:
        """For what `grad` or `vmap` made of a function. A backward pass has no names, so its trace speaks for it."""
        words = self._compare(function.identity, avals, names)
        traced, built = self._latest.get((function.file, function.line), (None, set()))
        is_news = function.identity not in built
        built.add(function.identity)
        if words is None:
            return None
        return traced if traced and is_news and not (words and all(names)) else (words or _ANEW, vocabulary.ARGUMENTS)

    def explain_eager(self, site: object, name: str, avals: Sequence[Any], names: Sequence[str]) -> Cause | None:
        """An operation is only compared with its earlier uses on the same line."""
        words = self._compare((site, name), avals, names)
        if words is None:
            return None
        if words:
            return f"`{name}`, {words}", vocabulary.ARGUMENTS
        if name == "<unknown>":
            return "a transformation outside jit, such as shard_map, compiles on every call", vocabulary.REDEFINED
        if name in ("scan", "while", "cond"):
            return f"`{name}` was given a new function object", vocabulary.REDEFINED
        return f"`{name}` was given another static value, such as a size or an index", vocabulary.ARGUMENTS

    def _compare(self, key: object, avals: Sequence[Any], names: Sequence[str]) -> str | None:
        earlier = self._types[key]
        words = causes.of_types(earlier, avals, names) if earlier else None
        earlier.append(tuple(avals))
        return words

    def _before_recording(self, function: Function, key: Sequence[Any]) -> list[Variant]:
        found = []
        for reference, context, old, _ in pjit._infer_params_cached.cache_keys() if self._came_late else ():
            if old[0].fun_sourceinfo == key[0].fun_sourceinfo and old[1] is not key[1]:
                traced = reference()
                if traced is not None and functions.of_callable(traced).layers == function.layers:
                    found.append((traced, context, old))
        return [_variant(*each) for each in found[-NEAREST_OF:]]


_ANEW = "it was transformed in another way, such as over another axis"


def _variant(traced: Any, context: Sequence[Any], key: Sequence[Any]) -> Variant:
    return Variant(traced, dict(zip(config.trace_context_names(), context, strict=True)), key)
