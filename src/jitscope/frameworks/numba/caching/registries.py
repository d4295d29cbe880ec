"""The questions about which foreign registrations apply, and in what order.

They are put to the contexts, and not to the registries that fill those, so it does not matter how a registration was
made. An answer only names the registrations: their code counts once the compiler uses it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from numba.core import types
from numba.core.registry import cpu_target
from numba.core.typing import templates

from jitscope.buildcache.manifest import Input, digest
from jitscope.buildcache.packages import without_hooks
from jitscope.frameworks.numba.caching import ownership
from jitscope.frameworks.numba.caching.answers import NOTHING, Answer, Question, Walk, described
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.recorder.values import cells_of

_TEMPLATE_OPTIONS = ("_overload_func", "_attr", "_inline", "_jit_options", "_strict", "prefer_literal", "metadata")
_TABLES_OF_SELECTORS = ("_defns", "_getattrs", "_setattrs")
_SELECTORS = ("_casts", "_get_constants")

# Whether each template that has been looked at is foreign. Numba's registries keep them all alive anyway.
verdicts: dict[type, bool] = {}


def is_foreign(template: type) -> bool:
    if template not in verdicts:
        verdicts[template] = ownership.holds_foreign_code(template)
    return verdicts[template]


def _key_name(key: Any) -> str:
    return str(getattr(key, "__name__", key))


def _listing(label: str, rows: Iterable[Any], to_walk: Iterable[Any] = ()) -> Answer:
    description = Description(label)
    token = description.token(list(rows))
    answer = described(description, f"{label} {token}", {label: Input(digest(token))})
    return answer._replace(walks=[*answer.walks, *(Walk((each,)) for each in to_walk)])


def _row(position: int, template: Any) -> tuple[Any, ...]:
    return position, template, [getattr(template, name, None) for name in _TEMPLATE_OPTIONS]


def _cost_models(found: Iterable[Any]) -> list[Any]:
    """The functions with which overloads decide whether to be inlined."""
    options = [getattr(template, "_inline", None) for template in found]
    return [each.value for each in options if each is not None and each.has_cost_model]


@dataclass(eq=False, repr=False)
class Templates(Question):
    """The foreign templates that type a call of a function or an operator, with their places among all."""

    function: Any

    def ask(self) -> Any:
        context = cpu_target.typing_context
        global_type = context._lookup_global(self.function)
        found = list(getattr(global_type, "templates", ()))
        found += map(type, context._functions.get(self.function, ()))
        foreign = [(position, template) for position, template in enumerate(found) if is_foreign(template)]
        is_function = global_type is None or type(global_type) is types.Function
        is_usual = is_function or _is_own_pair(self.function, global_type)
        return foreign, None if is_usual else global_type

    def answer(self, value: Any) -> Answer:
        foreign, unusual_type = value
        if not foreign and unusual_type is None:
            return NOTHING
        label = f"the overloads of {_key_name(self.function)}"
        if unusual_type is None:
            return _usual_templates(label, tuple(foreign))
        return _templates(label, foreign, unusual_type)


def _templates(label: str, foreign: Sequence[tuple[int, Any]], unusual_type: Any = None) -> Answer:
    found = [template for _, template in foreign]
    unobserved = [template for template in found if not ownership.is_own_function(without_hooks(template.apply))]
    rows = [unusual_type, *(_row(*each) for each in foreign)]
    return _listing(label, rows, unobserved + _cost_models(found))


# Nearly every build asks about `len` and the like, for which an installed extension may have many templates.
_usual_templates = functools.cache(_templates)


def _is_own_pair(key: Any, global_type: Any) -> bool:
    return bool(ownership.address_of(key)) and ownership.is_own_class(type(global_type))


@dataclass(eq=False, repr=False)
class AttributeTemplates(Question):
    """The foreign templates that may type an attribute of a type of some class."""

    kind: type
    name: str

    @property
    def label(self) -> str:
        return f"the attribute {self.name} of {self.kind.__name__}"

    def ask(self) -> Any:
        found = []
        for key, instances in cpu_target.typing_context._attributes.items():
            applies = key in self.kind.__mro__ if isinstance(key, type) else type(key) is self.kind
            if not applies:
                continue
            for_name = [type(each) for each in instances if getattr(each, "_attr", self.name) == self.name]
            found += [(key, position, template) for position, template in enumerate(for_name) if is_foreign(template)]
        return found

    def answer(self, value: Any) -> Answer:
        if not value:
            return NOTHING
        found = [template for _, _, template in value]
        low_level = [template for template in found if not issubclass(template, templates._OverloadAttributeTemplate)]
        rows = [(key, *_row(position, template)) for key, position, template in value]
        return _listing(self.label, rows, low_level + _cost_models(found))


@dataclass(eq=False, repr=False)
class Lowerings(Question):
    """The foreign lowerings of a function, an attribute, a cast or a constant.

    One for a foreign class of type counts only if that class is among `kinds`, those of the arguments.
    """

    table: str  # an attribute of the target context
    name: Any  # a function or an attribute's name, where the table has such keys
    kinds: tuple[type, ...]

    def ask(self) -> Any:
        selector = getattr(cpu_target.target_context, self.table)
        if self.table in _TABLES_OF_SELECTORS:
            selector = selector.get(self.name)
        if selector is None:
            return []
        return [row for row in foreign_lowerings(selector) if self._may_match(row[0])]

    def _may_match(self, formal_types: tuple[Any, ...]) -> bool:
        needed = foreign_kinds(each if isinstance(each, type) else type(each) for each in formal_types)
        return all(any(base in kind.__mro__ for kind in self.kinds) for base in needed)

    def answer(self, value: Any) -> Answer:
        if not value:
            return NOTHING
        what = _key_name(self.name) if self.name is not None else self.table.strip("_")
        return _listing(f"the lowerings of {what}", value)


def foreign_kinds(kinds: Iterable[type]) -> tuple[type, ...]:
    return tuple(kind for kind in kinds if not ownership.is_own_module(kind.__module__))


def foreign_lowerings(selector: Any) -> list[tuple[Any, Any]]:
    """The types and the function of each. A selector only grows, so what has been found is kept on it."""
    seen, found = vars(selector).get("_jitscope_foreign", (0, []))
    for formal_types, lowering in selector.versions[seen:]:
        if ownership.holds_foreign_code((lowering, *formal_types)) and not _leads_to_an_overload(lowering):
            found.append((formal_types, lowering))
    selector._jitscope_foreign = len(selector.versions), found
    return found  # type: ignore[no-any-return]


def _leads_to_an_overload(lowering: Any) -> bool:
    """Whether Numba registered it for an `overload_method` or an `overload_attribute`, which is observed as such."""
    inner = cells_of(lowering).get("real_impl", lowering)
    return getattr(inner, "__qualname__", "").startswith(("_OverloadAttributeTemplate.", "_OverloadMethodTemplate."))


def place_of(selector: Any) -> tuple[str, Any] | None:
    """The table and the key under which the target context holds a selector of lowerings, if it does."""
    if "_jitscope_place" not in vars(selector):
        selector._jitscope_place = _search_for(selector)
    place: tuple[str, Any] | None = selector._jitscope_place
    return place


def _search_for(selector: Any) -> tuple[str, Any] | None:
    context = cpu_target.target_context
    for table in _SELECTORS:
        if getattr(context, table) is selector:
            return table, None
    for table in _TABLES_OF_SELECTORS:
        for key, each in reversed(getattr(context, table).items()):  # most searches are for a new one
            if each is selector:
                return None if _is_for_one_function(key, selector) else (table, key)
    return None


def _is_for_one_function(key: Any, selector: Any) -> bool:
    """Whether Numba made the selector for an intrinsic's code or for compiled code, which are observed as such."""
    return any(lowering is key or hasattr(lowering, "libs") for _, lowering in selector.versions[:1])
