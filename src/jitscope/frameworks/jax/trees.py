"""Finds where two pytree structures differ, without flattening anything of the user's again."""

from __future__ import annotations

from typing import Any

from jitscope.model.causes import BECAME, Cause, Kind
from jitscope.recorder.values import describe_value

_STRUCTURE = Kind("argument `{subject}`: its tree structure changed: {details}")
_NEW_FIELDS = Kind("the static fields of its {subject} are new objects")
_OTHER_FIELDS = Kind("the static fields of its {subject} changed from {old} to {new}")
_KEYS = Kind("it {details}", separator=" and ")
_GAINED = Kind("gained the key {subject}")
_LOST = Kind("lost the key {subject}")

_SHOWN = 60  # characters of a value


def difference(path: str, old: Any, new: Any) -> Cause:
    """The first node that differs, and how. `path` leads to the two trees, and starts with an argument's name."""
    if _have_same_root(old, new):
        children = zip(_steps(new), old.children(), new.children(), strict=True)
        for step, old_child, new_child in children:
            if old_child != new_child:
                return difference(path + step, old_child, new_child)
    return Cause(_STRUCTURE, path, details=[_root_change(old, new)])


def _type_of(tree: Any) -> Any:
    """The type of the container at the root, or None for a leaf."""
    data = tree.node_data()
    return data[0] if data else None


def _static_data(tree: Any) -> Any:
    """What a container has besides its children: a dict's keys, or a registered class's static fields."""
    return tree.node_data()[1]


def _are_alike(old: Any, new: Any) -> bool:
    """Whether both roots are containers, of one type and length."""
    container = _type_of(new)
    return container is not None and _type_of(old) is container and len(old.children()) == len(new.children())


def _have_same_root(old: Any, new: Any) -> bool:
    return _are_alike(old, new) and bool(_static_data(old) == _static_data(new))


def _root_change(old: Any, new: Any) -> Cause:
    container = _type_of(new)
    if container is dict and _type_of(old) is dict:
        return _key_change(_static_data(old), _static_data(new))
    has_other_fields = _are_alike(old, new) and not _have_same_root(old, new) and not issubclass(container, dict)
    if not has_other_fields:
        return Cause(BECAME, old=_describe(old), new=_describe(new))
    before, after = describe_value(_static_data(old)), describe_value(_static_data(new))
    if before == after:
        return Cause(_NEW_FIELDS, container.__name__)
    return Cause(_OTHER_FIELDS, container.__name__, before[:_SHOWN], after[:_SHOWN])


def _key_change(old_keys: list[Any], keys: list[Any]) -> Cause:
    """The first key that a dict gained, and the first that it lost."""
    changes = []
    if gained := [key for key in keys if key not in old_keys]:
        changes.append(Cause(_GAINED, describe_value(gained[0])))
    if lost := [key for key in old_keys if key not in keys]:
        changes.append(Cause(_LOST, describe_value(lost[0])))
    return Cause(_KEYS, details=changes)


def _steps(tree: Any) -> list[str]:
    """How the user reaches each child."""
    container = _type_of(tree)
    if container is dict:
        return [f"[{describe_value(key)}]" for key in _static_data(tree)]
    if fields := getattr(container, "_fields", ()):
        return [f".{field}" for field in fields]
    return [f"[{index}]" for index in range(len(tree.children()))]


def _describe(tree: Any) -> str:
    container = _type_of(tree)
    if container is None:
        return "an array"
    if container is type(None):
        return "None"
    return f"a {container.__name__} of {len(tree.children())}"
