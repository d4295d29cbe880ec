"""Lists what GT4Py's front end and its gtir passes read, without running them.

GT4Py annotates a stencil before it parses it: `_gtscript_` then holds the signature and the values of the globals.
That step is cheap and runs as usual. Names are resolved by the front end's own function.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from gt4py.cartesian import gtscript
from gt4py.cartesian.frontend import gtscript_frontend
from gt4py.cartesian.utils import meta

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import UNNAMED, Input, Manifest, UntrackableError, digest
from jitscope.buildcache.packages import top_level
from jitscope.buildcache.patches import Patches, is_programs
from jitscope.buildcache.walker import Walker
from jitscope.frameworks.gt4py.caching import sources
from jitscope.recorder.faults import is_interruption

_TYPES = (type, np.dtype, gtscript._FieldDescriptor)

_patches = Patches(
    is_scanned=lambda module: module.startswith(("gt4py.cartesian", "gt4py.eve")),
    is_patcher=lambda module: is_programs(module) and top_level(module) not in ("gt4py", "dace"),
)


def manifest(builder: Any) -> Manifest:
    """All that decides a stencil's gtir. Raises `UntrackableError`."""
    if builder.frontend is not gtscript_frontend.GTScriptFrontend:
        raise UntrackableError("its front end is not GT4Py's own")
    inputs = _Inputs(builder)
    inputs.collect()
    if inputs.refusal:
        raise UntrackableError(inputs.refusal)
    packages = toolchain.basics() | toolchain.package("gt4py") | toolchain.package("numpy", sources=False)
    return inputs.manifest | packages


def functions_of(definition: Any) -> list[Any]:
    """The GTScript functions that the front end prepares for inlining into a stencil."""
    values = definition._gtscript_["externals"].values()
    return list(dict.fromkeys(value for value in values if _is_gtscript(value)))


def names_in(function: Any, externals: dict[str, Any]) -> dict[str, Any]:
    """The globals and externals of a stencil or a GTScript function, by the names that it has for them."""
    annotated = function._gtscript_
    resolve = gtscript_frontend.GTScriptParser.resolve_external_symbols
    return dict(resolve(annotated["nonlocals"], annotated["imported"], externals, exhaustive=False))


def _is_gtscript(value: Any) -> bool:
    return hasattr(value, "_gtscript_")


class _Inputs(Walker):
    """A walk over one stencil. A GTScript function counts by its text, since Python never runs it."""

    compilers = frozenset({"numpy", "gt4py", "dace"})

    def __init__(self, builder: Any) -> None:
        super().__init__()
        self._builder = builder
        self._prepared = functions_of(builder.definition)
        self._texts: list[str] = []
        self._unnamed: list[str] = []  # tokens that have no label of their own

    def collect(self) -> None:
        self._add_stencil(self._builder.definition, self._builder.options.name)
        self._add_options(self._builder)
        for label, patch in _patches.find().items():
            self.add(label, patch, running=True)
        self.finish()
        self._add_registered_types("\n".join(self._texts))
        self.finish()
        self.manifest[UNNAMED] = Input(digest(*self._unnamed), "the meaning of a name")

    def special(self, value: Any) -> str | None:
        if _is_gtscript(value):
            if value not in self._prepared:
                return "a function that is not called"
            return self.reach(value, value._gtscript_["qualified_name"])
        if type(value) in (gtscript.Axis, gtscript.AxisIndex, gtscript._FieldDescriptor):
            return type(value).__name__ + self.token(vars(value))
        return None

    def visit(self, subject: Any, label: str) -> None:
        if _is_gtscript(subject):
            self._add_function(subject, label, sources.text_of(subject))
        else:
            super().visit(subject, label)

    def _add_stencil(self, definition: Any, label: str) -> None:
        text, _decorators = meta.split_def_decorators(sources.text_of(definition))
        self._add_function(definition, label, text)
        annotated = definition._gtscript_
        self.add(f"the argument types of {label}", annotated["api_annotations"])
        self.note(f"the docstring of {label}", inspect.getdoc(definition) or "")
        with self.mode(running=False, where=label):
            self._unnamed.append(self.token(dict(sorted(annotated["externals"].items()))))

    def _add_function(self, function: Any, label: str, text: str) -> None:
        annotated = function._gtscript_
        self._texts.append(text)
        self.note(f"the code of {label}", text)
        parameters = [(each.name, each.is_keyword, each.default) for each in annotated["api_signature"]]
        self.add(f"the parameters of {label}", parameters)
        self.add(f"the temporaries of {label}", [annotated["temp_annotations"], annotated["temp_init_values"]])
        for name, value in sorted(self._names_in(function).items()):
            if _is_gtscript(value) and value not in self._prepared and name in sources.called_names(function):
                raise UntrackableError(f"GT4Py would inline `{name}` as it was prepared for an earlier stencil")
            self._unnamed += [label, name, self._add_value(name, value)]

    def _names_in(self, function: Any) -> dict[str, Any]:
        try:
            return names_in(function, self._builder.externals)
        except Exception as error:  # which the front end is about to report
            if is_interruption(error):
                raise
            raise UntrackableError(f"GT4Py cannot resolve a name in `{function.__name__}`") from None

    def _add_value(self, name: str, value: Any) -> str:
        token = self.add(name, value)
        if type(value) is gtscript.AxisIndex:
            self.manifest[name] = self.manifest[name]._replace(text=str(value))
        return token

    def _add_options(self, builder: Any) -> None:
        self.add("literal_int_precision", builder.options.literal_int_precision)
        self.add("literal_float_precision", builder.options.literal_float_precision)
        self.add("NumPy's legacy printing", np.get_printoptions()["legacy"])  # gtir holds its numbers as text
        self.add("dtypes", builder.dtypes)

    def _add_registered_types(self, text: str) -> None:
        """Add the enums, and the types of temporaries, that the front end finds in tables of its own."""
        enums = getattr(gtscript_frontend, "_ENUM_REGISTER", {})  # since GT4Py 1.2
        for name, value in enums.items():
            if name in text:
                self.add(f"the enum {name}", value)
        for name, value in vars(gtscript).items():
            if isinstance(value, _TYPES) and name in text:
                self.add(f"gtscript.{name}", value)
