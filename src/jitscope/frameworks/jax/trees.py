"""Finds where two pytree structures differ, without flattening anything of the user's again."""

from __future__ import annotations

from typing import Any

from jitscope.recorder.values import describe_value


def difference(path: str, old: Any, new: Any) -> tuple[str, str]:
    """The first node that differs, and how."""
    before, after = old.node_data(), new.node_data()
    olds, news = old.children(), new.children()
    if before and after and before[0] is after[0] and len(olds) == len(news):
        if before[1] == after[1]:
            for step, one, other in zip(_steps(after, len(news)), olds, news, strict=True):
                if one != other:
                    return difference(path + step, one, other)
        elif not issubclass(after[0], dict):
            was, now = describe_value(before[1]), describe_value(after[1])
            how = "are new objects" if was == now else f"changed from {was[:60]} to {now[:60]}"
            return path, f"the static fields of its {after[0].__name__} {how}"
    if before and after and before[0] is after[0] is dict:
        gained, lost = [key for key in after[1] if key not in before[1]], [k for k in before[1] if k not in after[1]]
        parts = [
            f"{verb} the key {describe_value(keys[0])}" for verb, keys in (("gained", gained), ("lost", lost)) if keys
        ]
        return path, f"it {' and '.join(parts)}"
    return path, f"{_node(old)} became {_node(new)}"


def _steps(data: tuple[type, Any], count: int) -> list[str]:
    kind, extra = data
    if kind is dict:
        return [f"[{describe_value(key)}]" for key in extra]
    return [f".{field}" for field in getattr(kind, "_fields", ())] or [f"[{index}]" for index in range(count)]


def _node(tree: Any) -> str:
    data = tree.node_data()
    if data is None:
        return "an array"
    return "None" if data[0] is type(None) else f"a {data[0].__name__} of {len(tree.children())}"
