"""Says in the user's terms why JAX traced or compiled a function again."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from inspect import Parameter
from itertools import chain, islice, repeat
from typing import Any

from jitscope.frameworks.jax import functions, trees
from jitscope.model import vocabulary
from jitscope.recorder.values import describe_value, differences, parts_of, where_they_differ

NEAREST_OF = 8  # so that explaining costs the same however many variants there are

_MOST = 3  # changes in one cause
_JIT_OPTIONS = ("static_argnames", "donate_argnums", "donate_argnames", "keep_unused", "compiler_options_kvs")
_SHARDING_OPTIONS = ("in_shardings", "out_shardings")
_SAME_TRACE = "the same trace was lowered again, as after an export, a change of options or device, or clear_caches()"

Cause = tuple[str, str]  # the words, and the reason


class Variant:
    """What one trace was specialised for. It is made from the key of JAX's own cache of traces."""

    def __init__(self, function: Any, context: dict[str, Any], key: Sequence[Any]) -> None:
        options, signature, avals, mesh = key
        self.function = weakref.ref(function)
        self.captured = {name: describe_value(value) for name, value in functions.bound_values(function).items()}
        static, dynamic = _names(options, signature)
        self.static = {name: parts_of(name, value) for name, value in zip(static, signature.static_args, strict=True)}
        self.hashes = dict(zip(static, map(hash, signature.static_args), strict=True))  # JAX has just asked for them
        self.keywords = {*signature.static_arg_names, *signature.dynamic_arg_names}
        self.trees = dict(zip(dynamic, signature.dynamic_arg_treedefs, strict=True))
        leaves = iter(avals)
        self.avals = {name: tuple(islice(leaves, tree.num_leaves)) for name, tree in self.trees.items()}
        self.settings = {name: describe_value(value) for name, value in context.items()}
        self.settings |= {name: describe_value(getattr(options, name, None)) for name in _JIT_OPTIONS}
        self.settings |= {name: str(getattr(options, f"{name}_leaves", None)) for name in _SHARDING_OPTIONS}
        self.settings["the mesh"] = str(mesh)


def _names(options: Any, signature: Any) -> tuple[list[str], list[str]]:
    """Those of the static arguments and of the others, in the order that JAX keeps them."""
    static_keywords, keywords = list(signature.static_arg_names), list(signature.dynamic_arg_names)
    count = len(signature.static_args) + len(signature.dynamic_arg_treedefs) - len(static_keywords) - len(keywords)
    parameters = options.fun_signature.parameters.values() if options.fun_signature else ()
    names = [each.name for each in parameters if each.kind <= Parameter.POSITIONAL_OR_KEYWORD][:count]
    rest = next((each.name for each in parameters if each.kind == Parameter.VAR_POSITIONAL), "args")
    names += [f"{rest}[{index}]" for index in range(count - len(names))]
    static = [index in options.static_argnums or index - count in options.static_argnums for index in range(count)]
    return (
        [name for name, is_static in zip(names, static, strict=True) if is_static] + static_keywords,
        [name for name, is_static in zip(names, static, strict=True) if not is_static] + keywords,
    )


def of_trace(earlier: Sequence[Variant], now: Variant, leaf_names: Sequence[str]) -> Cause:
    """Compare with the nearest variant of the same function object, or else of the same definition."""
    own = [old for old in earlier if old.function() is now.function()]
    found = ((old, [*islice(_arguments(old, now, leaf_names), _MOST + 1)]) for old in reversed(own or earlier))
    old, changes = min(found, key=lambda pair: _distance(pair[1]) + (pair[0].settings != now.settings))
    settings = differences(old.settings, now.settings)
    if not own:
        captured = differences(old.captured, now.captured)
        first = "it is a new function object" + (f", in which {captured}" if captured else "")
        return _joined([first, *changes]), vocabulary.SOURCE if captured else vocabulary.REDEFINED
    if changes or settings:
        return _joined([*filter(None, [settings]), *changes]), vocabulary.OPTIONS if settings else vocabulary.ARGUMENTS
    return "its arguments look the same, so JAX's caches may have been cleared", vocabulary.REDEFINED


def of_types(earlier: Iterable[Sequence[Any]], now: Sequence[Any], names: Sequence[str]) -> str:
    """For what is known only by the types of its inputs. Empty if some earlier variant had the same."""
    options = [[*_leaves(old, now, names)] for old in earlier if len(old) == len(now)]
    return _joined(min(reversed(options), key=_distance)) if options else "it got another number of arrays"


def _distance(changes: Sequence[str]) -> int:
    """An argument may differ in several ways at once."""
    return sum(words.count(" became ") or 1 for words in changes)


def placements_of(arguments: Iterable[Any], donated: Iterable[bool]) -> tuple[Any, ...]:
    pairs = zip(arguments, chain(donated, repeat(False)), strict=False)
    return tuple((each.sharding, each.committed, getattr(each.format, "layout", None), gone) for each, gone in pairs)


def of_placement(before: Sequence[Any] | None, now: Sequence[Any], names: Sequence[str]) -> Cause:
    """Why a function was compiled again from the same trace."""
    if before is None:
        places = [f"`{name}` is {_place(*new[:2])}" for name, new in zip(names, now, strict=False)]
        return f"the placement of its arguments is new: {_joined(places)}", vocabulary.ARGUMENTS
    changes = []
    for name, old, new in zip(names, before, now, strict=False):
        if (was := _place(*old[:2])) != (now_is := _place(*new[:2])):
            changes.append(f"argument `{name}`: its placement was {was}, and is {now_is}")
        elif old[3] != new[3]:
            changes.append(f"argument `{name}` is {'now' if new[3] else 'no longer'} donated")
        elif old[2] is not None and new[2] is not None and old[2] != new[2]:
            changes.append(f"argument `{name}`: its layout in memory changed")
    if changes:
        return _joined(changes), vocabulary.ARGUMENTS
    return _SAME_TRACE, vocabulary.OPTIONS


def _place(sharding: Any, committed: bool) -> str:
    if sharding is None or not committed:
        return "uncommitted"
    devices = sorted(sharding.device_set, key=lambda device: device.id)
    if hasattr(sharding, "spec"):
        return f"sharded as {sharding.spec} over {dict(sharding.mesh.shape)}"
    return "committed to " + ", ".join(f"{device.platform}:{device.id}" for device in devices[:4])


def _arguments(old: Variant, now: Variant, leaf_names: Sequence[str]) -> Iterator[str]:
    for name, parts in now.static.items():
        if name not in old.static:
            yield f"argument `{name}` is new"
        elif changes := [*_static(name, old.static[name], parts)]:
            yield from changes
        elif old.hashes[name] != now.hashes[name]:
            yield f"static argument `{name}` has another value"
    position = 0
    for name, tree in now.trees.items():
        if name not in old.trees:
            yield f"argument `{name}` is new"
        elif old.trees[name] != tree:
            yield "argument `{}`: its tree structure changed: {}".format(*trees.difference(name, old.trees[name], tree))
        elif old.avals[name] != now.avals[name]:
            names = leaf_names[position : position + tree.num_leaves] if tree.num_nodes > 1 else [name]
            yield from _leaves(old.avals[name], now.avals[name], names)
        position += tree.num_leaves
    for name in sorted((old.static | old.trees).keys() - (now.static | now.trees).keys()):
        yield f"argument `{name}` was left out"
    for name in sorted((old.keywords ^ now.keywords) & {*old.static, *old.trees} & {*now.static, *now.trees}):
        yield f"argument `{name}` is now passed by {'keyword' if name in now.keywords else 'position'}"


def _static(name: str, old: dict[str, tuple[str, int]], now: dict[str, tuple[str, int]]) -> Iterator[str]:
    for label in old | now:
        (before, was), (after, identity) = old.get(label, ("unset", 0)), now.get(label, ("unset", 0))
        if before != after:
            yield f"static argument `{label}`: {' became '.join(where_they_differ(before, after))}"
        elif was != identity:
            yield f"static argument `{label}`: {after[:60]} is a new object, and compares by identity"
        elif after == "nan" and label == name:
            yield f"static argument `{label}`: nan equals nothing"


def _leaves(old: Sequence[Any], now: Sequence[Any], names: Sequence[str]) -> Iterator[str]:
    for position, (before, after) in enumerate(zip(old, now, strict=True)):
        if before != after:
            name = names[position] if position < len(names) and names[position] else str(position + 1)
            pairs = zip(_traits(before), _traits(after), strict=True)
            changes = [f"{label}{was} became {now_is}" for (label, was), (_, now_is) in pairs if was != now_is]
            yield f"argument `{name}`: {', '.join(changes) or 'its type changed'}"


def _traits(aval: Any) -> list[tuple[str, object]]:
    weak = "a weak type (a Python number)" if getattr(aval, "weak_type", False) else "a strong type"
    sharding = getattr(aval, "sharding", None)
    mesh, axes = (dict(sharding.mesh.shape), tuple(sharding.spec)) if sharding else ({}, ())
    return [
        ("shape ", getattr(aval, "shape", None)),
        ("dtype ", str(getattr(aval, "dtype", None))),
        ("", weak),
        ("mesh ", mesh or "none"),
        ("sharded axes ", axes if any(axes) else "none"),
    ]


def _joined(changes: Sequence[str]) -> str:
    return "; ".join([*changes[:_MOST], "and more"] if len(changes) > _MOST else changes)
