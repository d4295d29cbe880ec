"""The library nodes that a build expands, such as a matrix product, and which implementation each would get."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import dace

from jitscope.buildcache.manifest import Input, Manifest, UntrackableError, digest
from jitscope.buildcache.packages import package_of


def name_of(node: Any) -> str:
    """A name by which `manifest` can find the node's class."""
    kind = type(node)
    if any(package_of(each) != "dace" for each in (kind, *kind.implementations.values())):
        raise UntrackableError(f"the library node `{kind.__name__}` is implemented outside DaCe")
    return f"{kind.__module__}:{kind.__qualname__}"


def manifest(names: list[str]) -> Manifest:
    """The default implementation of each of these nodes. A script chooses that by setting an attribute."""
    inputs = {}
    for name in names:
        module, _, attribute = name.removeprefix("dace.").partition(":")
        kind = getattr(import_module(f"dace.{module}"), attribute)
        library = dace.library._DACE_REGISTERED_LIBRARIES.get(getattr(kind, "_dace_library_name", None))
        chosen = str(kind.default_implementation or getattr(library, "default_implementation", None))
        packages = sorted({package_of(each) for each in kind.implementations.values()})
        inputs[f"the implementation of {module}.{attribute}"] = Input(digest(chosen, *packages), chosen)
    return inputs
