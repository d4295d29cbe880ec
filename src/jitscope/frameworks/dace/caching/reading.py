"""Reads one function as DaCe's preprocessor leaves it.

By then constants are folded in, loops unrolled, and callees resolved to objects. So whatever ran to produce them, be
it a property or a read of a file, has run in this process too, and only its outcome counts. The parser proper can
still look up the names that are left, so their values are added.
"""

from __future__ import annotations

import ast
import re
from types import FunctionType
from typing import Any, NamedTuple

import dace
from dace.frontend.python import astutils

from jitscope.buildcache.manifest import digest
from jitscope.frameworks.dace.caching import scopes
from jitscope.frameworks.dace.caching.values import Values, is_convertible, name_of
from jitscope.recorder.values import describe_value

_MARKS = ("skip_args", "skip_keywords", "nounroll")  # what the preprocessor leaves on nodes for the parser
_WORD = re.compile(r"[A-Za-z_]\w*")


class Preprocessed(NamedTuple):
    function: Any
    argtypes: dict[str, Any]
    tree: Any  # DaCe's `PreprocessedAST`
    closure: Any


class Call(NamedTuple):
    node: ast.Call
    callee: Any  # as the caller holds it
    target: Any  # see `Values.unwrap`


class Reading:
    """`digest` leaves out symbols and argument types, which a nested program gets from its caller's parse."""

    def __init__(self, values: Values, source: Preprocessed) -> None:
        self.calls: list[Call] = []
        self.words: set[str] = set()
        self.named: dict[str, tuple[str, str]] = {}  # a token and a text for each value that has a name
        self._values, self._source = values, source
        self._globals = source.tree.program_globals
        body = source.tree.preprocessed_ast.body[0].body
        self._locals = scopes.hiding(body)
        with values.mode(False, name_of(source.function)):
            self.digest = digest(self._dump(body), self._closure())
            found = (self._globals.get(word) for word in sorted(self.words))
            self.symbols = values.tokens(*(each for each in found if isinstance(each, dace.symbol)))

    def _closure(self) -> str:
        closure, token = self._source.closure, self._values.token
        for name, value in closure.closure_constants.items():
            self.named[name] = token(value), describe_value(value)
        arrays = [(name, token(each[1])) for name, each in closure.closure_arrays.items()]
        for (name, description), (path, data, _, nested) in zip(arrays, closure.closure_arrays.values(), strict=True):
            if not nested:
                self.named[path or name] = description, describe_data(data)
        return ascii((arrays, list(closure.callbacks)))

    def _dump(self, node: Any, resolve: bool = True) -> str:
        if isinstance(node, list):
            return f"[{','.join(self._dump(each, resolve) for each in node)}]"
        if isinstance(node, ast.Constant):
            return self._dump(node.value, resolve)
        if not isinstance(node, ast.AST):
            if isinstance(node, str):
                self.words.update(_WORD.findall(node))
            return "passed on" if not resolve and is_convertible(node) else self._values.token(node)
        if isinstance(node, ast.Call) and resolve:
            return self._call(node)
        value = ""
        if resolve and isinstance(node, (ast.Name, ast.Attribute)) and (path := _path(node)):
            value, resolve = self._look_up(*path), False
        elif resolve and isinstance(node, ast.AnnAssign):
            value = self._annotation(node.annotation)
        fields = ",".join(self._dump(getattr(node, name, None), resolve) for name in node._fields)
        return f"{type(node).__name__}({fields}){_marks(node)}{value}"

    def _call(self, node: ast.Call) -> str:
        """A compile-time argument counts through what the callee makes of it, and a callback's not at all."""
        callee = node.func.value if isinstance(node.func, ast.Constant) else None
        passed: set[int | str | None] = set()
        if is_convertible(callee):
            target = self._values.unwrap(callee)
            self.calls.append(Call(node, callee, target))
            if isinstance(target, str):
                head = target
            else:
                head = f"program {target.name} {getattr(node.func, 'cbname', '')}"
                passed = {*target.constant_args}
                passed |= {index for index, name in enumerate(target.argnames) if name in target.constant_args}
        elif isinstance(node.func, ast.Name) and node.func.id in self._source.closure.callbacks:
            head = f"callback {node.func.id}"
            passed = {*getattr(node, "skip_args", ())}
            passed |= {each.arg for n, each in enumerate(node.keywords) if n in getattr(node, "skip_keywords", ())}
        else:
            head = self._dump(node.func)
        arguments = [self._dump(each, index not in passed) for index, each in enumerate(node.args)]
        arguments += [self._dump(each, each.arg not in passed) for each in node.keywords]
        return f"call({head},{','.join(arguments)}){_marks(node)}"

    def _look_up(self, root: ast.Name | ast.Constant, attributes: list[str]) -> str:
        if isinstance(root, ast.Constant):
            name, value = getattr(root, "qualname", "a constant"), root.value
        else:
            name, value = root.id, self._globals.get(root.id)
            is_type = isinstance(value, (type, dace.typeclass))
            if value is None or isinstance(value, dace.symbol) or (name in self._locals and not is_type):
                return ""
        label = ".".join([name, *attributes])
        try:
            for attribute in attributes:
                value = getattr(value, attribute)
        except Exception as error:
            return f"raises {type(error).__name__}"
        if callable(value):  # under which a replacement is looked up, whatever it was imported as
            self.words.add(str(getattr(value, "__name__", "")))
        # The parser goes by the name of a library's function, and does not call it.
        may_run = not callable(value) or (type(value) is FunctionType and not self._values.is_library(value))
        with self._values.mode(may_run, label):
            token = self._values.token(value)
        if not (name in ("dace", "numpy", "math") or token.startswith("module")):
            self.named[label] = token, describe_value(value)
        return token

    def _annotation(self, node: ast.expr) -> str:
        try:
            value = astutils.evalnode(node, self._globals)
        except SyntaxError:
            return ""
        return self._values.token(value)


def describe_data(data: Any) -> str:
    kind = data.dtype.to_string() if type(data.dtype) is dace.typeclass and data.dtype.type else type(data).__name__
    return str(kind) if isinstance(data, dace.data.Scalar) else f"{kind}[{', '.join(map(str, data.shape))}]"


def _marks(node: ast.AST) -> str:
    return "".join(f"{name}={getattr(node, name)}" for name in _MARKS if hasattr(node, name))


def _path(node: ast.expr) -> tuple[ast.Name | ast.Constant, list[str]] | None:
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    return (node, attributes) if isinstance(node, (ast.Name, ast.Constant)) else None
