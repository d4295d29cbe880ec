"""Says in the user's terms why gt4py.next built a program again, or did not find it in its cache."""

from __future__ import annotations

import re
import weakref
from collections import defaultdict, deque
from typing import Any, NamedTuple

from jitscope.model import vocabulary
from jitscope.model.causes import LISTED, Cause, Explanation, statement
from jitscope.recorder.changes import changed_values

NOT_TRANSLATED = statement("its library was cached, but it had to be translated again to find that")

_ANEW = statement("program defined anew, or copied by a method such as `with_backend`")
_OTHER_TABLES = statement("its offset providers are other objects, and GT4Py compares them by identity")
_UNFINISHED = statement("the cache holds no finished build of it")
_OTHER_VERSION = statement("GT4Py's version differs from the one it was cached with")
_OTHER_OPTIONS = statement("its build options differ from those it was cached with")
_OTHER_CODE = statement("its source, static arguments or backend differ from those it was cached with")

_MAX_HISTORY = 64
_FOLDER = re.compile(r"(?P<name>.+?)_(?P<code>[0-9a-f]{16})_(?P<version>.+?)(_[0-9a-f]{16})?")


def static_arguments(descriptors: dict[type, dict[str, Any]]) -> dict[str, str]:
    """The values and domains that a variant is specialised for, by the argument."""
    return {
        name: ", ".join(map(str, vars(descriptor).values()))
        for of_one_kind in descriptors.values()
        for name, descriptor in of_one_kind.items()
    }


def settings_of(pool: Any, descriptors: Any, offset_provider: dict[str, Any], types: Any) -> dict[str, str]:
    """All that tells a program's variants apart. `types` matter for a scan operator, which takes any."""
    settings = {"backend": str(pool.backend.name)} | static_arguments(descriptors)
    for name, table in offset_provider.items():
        settings[f"offset_provider[{name!r}]"] = f"shape {table.shape}" if hasattr(table, "shape") else str(table)
    if types and pool._is_generic:
        positional, named = types
        parameters = pool.program_type.definition.pos_or_kw_args
        for name, each in [*zip(parameters, positional, strict=False), *named.items()]:
            settings[f"type({name})"] = str(each)
    return settings


class _Variant(NamedTuple):
    settings: dict[str, str]
    pool: weakref.ref[Any]


class History:
    """The latest variants of each program."""

    def __init__(self) -> None:
        self._variants: dict[str, deque[_Variant]] = defaultdict(lambda: deque(maxlen=_MAX_HISTORY))

    def explain(self, unit: str, pool: Any, settings: dict[str, str], is_declared: bool) -> Explanation | None:
        """Note a build, and say why it is not the first. A declared one is asked for by `compile`, not by a call."""
        earlier = list(self._variants[unit])
        self._variants[unit].append(_Variant(settings, weakref.ref(pool)))
        if not earlier:
            return None
        if same := [old for old in earlier if old.settings == settings]:
            is_same_program = any(old.pool() is pool for old in same)
            return _OTHER_TABLES if is_same_program else _ANEW, vocabulary.REDEFINED

        changes = min((changed_values(old.settings, settings) for old in reversed(earlier)), key=len)
        cause = Cause(LISTED, details=changes)
        if all(old.settings["backend"] != settings["backend"] for old in earlier):
            return cause, vocabulary.OPTIONS
        return cause, vocabulary.DECLARED if is_declared else vocabulary.ARGUMENTS


def why_missed(folder: str, cached: list[str]) -> Cause | None:
    """Compare the name of a build's folder with those that the cache held before the run. None is a first build."""
    if folder in cached:
        return _UNFINISHED
    wanted = _FOLDER.fullmatch(folder)
    if wanted is None:
        return None
    namesakes = [found for found in map(_FOLDER.fullmatch, cached) if found and found["name"] == wanted["name"]]
    same_version = [found for found in namesakes if found["version"] == wanted["version"]]
    if any(found["code"] == wanted["code"] for found in same_version):
        return _OTHER_OPTIONS
    if same_version:
        return _OTHER_CODE
    return _OTHER_VERSION if namesakes else None
