"""Imports a stencil from its generated files, and its library when that is there."""

from __future__ import annotations

import _imp
import importlib.util
import os
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from gt4py.cartesian import utils

from jitscope.buildcache import reporting
from jitscope.buildcache.manifest import digest
from jitscope.frameworks.gt4py.caching.compiled.request import Files

# How the generated module imports its library, and what it calls instead.
_IMPORT = b"gt_utils.make_module_from_file("
_OUR_IMPORT = "_import_library"

# The options that an entry does not depend on, and that the stencil shows in `options`.
_UNKEYED_OPTIONS = ("rebuild", "raise_if_not_cached", "cache_settings")


def place(builder: Any, generated: Files) -> Path:
    """Write the files to a folder within GT4Py's own that is named after their contents, and return it."""
    folder: Path = builder.pkg_path.absolute() / f"jitscope-{digest(*generated, *generated.values())[:16]}"
    for name, content in generated.items():
        if name.endswith(".py"):
            content = content.replace(_IMPORT, f"{_OUR_IMPORT}(".encode())
        _write(folder / name, content)
    return folder


def load(builder: Any, folder: Path, library: bytes | Callable[[], bytes]) -> Any:
    """The stencil's class. If `library` is a function, that is called at the stencil's first use."""
    module_name, class_name = builder.module_name, builder.class_name
    spec = importlib.util.spec_from_file_location(class_name, folder / f"{module_name}.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)

    def import_library(name: str, *_: object, **__: object) -> Any:
        if isinstance(library, bytes):
            return _import(name, folder, library)
        return _postpone(module, lambda: _import(name, folder, library()))

    setattr(module, _OUR_IMPORT, import_library)
    spec.loader.exec_module(module)

    stencil = getattr(module, class_name)
    stencil.__module__ = f"{builder.pkg_qualname}.{module_name}"
    stencil._gt_id_ = builder.stencil_id.version
    stencil.definition_func = staticmethod(builder.definition)
    stencil._gt_options_.update({name: getattr(builder.options, name) for name in _UNKEYED_OPTIONS})
    if hasattr(stencil, "SDFG_PATH"):
        stencil.SDFG_PATH = str(folder / f"{module_name}.sdfgz")
    return stencil


def _import(name: str, folder: Path, library: bytes) -> Any:
    """Import a library. The loader remembers libraries by their paths, and pybind11 by their names, so both are new."""
    package, _, last_name = name.rpartition(".")
    version = f"library_{digest(library)[:16]}"
    path = folder / version / (last_name + sysconfig.get_config_var("EXT_SUFFIX"))
    our_name = f"{package}.{version}.{last_name}"
    _write(path, library)
    _imp.acquire_lock()  # or a second thread gets a half-made module. Python renews this lock after a fork.
    try:
        return sys.modules.get(our_name) or utils.make_module_from_file(our_name, str(path), public_import=True)
    finally:
        _imp.release_lock()


def _postpone(module: ModuleType, import_library: Callable[[], Any]) -> _StandIn:
    """Have the module's first use of its library import that, and leave nothing of ours in the way of later calls.

    A call that times itself, for `exec_info`, waits before it first reads the clock.
    """

    def complete() -> None:
        with reporting.waiting():
            vars(module).update(pyext_module=import_library(), time=time)

    vars(module)["time"] = _StandIn(module, "time", complete)
    return _StandIn(module, "pyext_module", complete)


class _StandIn:
    """A global of a module, until `complete` has put the real value in its place."""

    def __init__(self, module: ModuleType, name: str, complete: Callable[[], None]) -> None:
        self._module = module
        self._name = name
        self._complete = complete

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # asked by a debugger or by `copy`, and not by the stencil
            raise AttributeError(attribute)
        self._complete()
        return getattr(getattr(self._module, self._name), attribute)


def _write(path: Path, content: bytes) -> None:
    """Put the file in place by a rename, unless it is there. Other processes may be doing the same."""
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{os.urandom(8).hex()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
