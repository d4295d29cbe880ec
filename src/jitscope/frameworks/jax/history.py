"""What has been traced and compiled of each function, to compare the next build with."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jax._src import config, pjit

from jitscope.frameworks.jax import causes, functions
from jitscope.frameworks.jax.functions import Function
from jitscope.frameworks.jax.variants import Variant
from jitscope.model.causes import Cause, Explanation

_NEAREST_OF = 8  # so that explaining costs the same however many variants there are


@dataclass
class _LastTrace:
    """Why a function was last traced, and the functions derived from it that have been built since."""

    explanation: Explanation | None = None
    derived: set[str] = field(default_factory=set)


class History:
    """Each `explain_` method notes a build, and says why it is not the first, or returns None if it is."""

    def __init__(self) -> None:
        self._variants: dict[str, deque[Variant]] = {}
        self._types: dict[object, deque[Sequence[Any]]] = defaultdict(lambda: deque(maxlen=_NEAREST_OF))
        self._last_traces: dict[tuple[str | None, int | None], _LastTrace] = defaultdict(_LastTrace)
        self._came_late = pjit._infer_params_cached.cache_info().currsize > 0

    def explain_trace(
        self, function: Function, traced: Any, key: Sequence[Any], names: Sequence[str]
    ) -> Explanation | None:
        """`traced` is the callable itself, and `key` the rest of what JAX's cache of traces was asked for."""
        if function.identity not in self._variants:
            self._variants[function.identity] = deque(self._before_recording(function, key), maxlen=_NEAREST_OF)
        earlier = self._variants[function.identity]
        now = _variant(traced, config.trace_context(), key)
        explanation = causes.of_trace(earlier, now, names) if earlier else None
        self._last_traces[function.file, function.line] = _LastTrace(explanation)
        earlier.append(now)
        return explanation

    def explain_derived(self, function: Function, avals: Sequence[Any], names: Sequence[str]) -> Explanation | None:
        """For what `grad` or `vmap` made of a function. A backward pass has no names, so its trace speaks for it."""
        changes = self._type_changes(function.identity, avals, names)
        last_trace = self._last_traces[function.file, function.line]
        is_first_since_trace = function.identity not in last_trace.derived
        last_trace.derived.add(function.identity)
        if changes is None:
            return None
        has_named_changes = bool(changes) and all(names)
        if last_trace.explanation and is_first_since_trace and not has_named_changes:
            return last_trace.explanation
        return causes.of_transformed(changes)

    def explain_eager(self, site: object, name: str, avals: Sequence[Any], names: Sequence[str]) -> Explanation | None:
        """An operation is only compared with its earlier uses on the same line."""
        changes = self._type_changes((site, name), avals, names)
        if changes is None:
            return None
        return causes.of_operation(name, changes)

    def _type_changes(self, key: object, avals: Sequence[Any], names: Sequence[str]) -> list[Cause] | None:
        """None if there is nothing to compare with."""
        earlier = self._types[key]
        changes = causes.type_changes(earlier, avals, names) if earlier else None
        earlier.append(tuple(avals))
        return changes

    def _before_recording(self, function: Function, key: Sequence[Any]) -> list[Variant]:
        """The function's latest variants in JAX's own cache, other than the one that is being traced."""
        if not self._came_late:
            return []
        options, signature = key[:2]
        found = []
        for reference, context, old_key, _ in pjit._infer_params_cached.cache_keys():
            old_options, old_signature = old_key[:2]
            if old_options.fun_sourceinfo != options.fun_sourceinfo or old_signature is signature:
                continue
            traced = reference()
            if traced is not None and functions.of_callable(traced).layers == function.layers:
                found.append((traced, context, old_key))
        return [_variant(*each) for each in found[-_NEAREST_OF:]]


def _variant(traced: Any, context: Sequence[Any], key: Sequence[Any]) -> Variant:
    return Variant(traced, dict(zip(config.trace_context_names(), context, strict=True)), key)
