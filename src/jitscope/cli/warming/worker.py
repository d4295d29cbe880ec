"""A process that builds recipes. It reads a `Start` and then lists of recipes, and answers each list with a `Done`."""

from __future__ import annotations

import base64
import importlib
import os
import re
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

from jitscope.buildcache import runtime
from jitscope.buildcache.manifest import UntrackableError
from jitscope.frameworks import FRAMEWORKS
from jitscope.model.records import Recipe
from jitscope.model.wording import clipped

_MAX_ERROR = 200  # characters
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Start(NamedTuple):
    """How a worker takes the program's place."""

    path: list[str]  # to put before `sys.path`
    scripts: set[str]  # the modules that it must not import
    variables: dict[str, str]  # for those that its environment lacks


class Importing(NamedTuple):
    """Tells what to blame, should the worker end or hang now. None once the import is over."""

    module: str | None


class Done(NamedTuple):
    failure: str | None = None  # why the recipe has no entry
    difference: str | None = None  # between this build and the recorded one
    is_put_off: bool = False  # until the builds are gone over in the run's order


class _ScriptGuard:
    """An import finder that keeps a script from being imported, even by another module."""

    def __init__(self, scripts: set[str]) -> None:
        self._scripts = scripts

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._scripts:
            raise UntrackableError(f"it needs `{name}`, whose import would run the program's work")


class _Builder:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._failed_imports: dict[str, str] = {}

    def build(self, recipes: Sequence[Recipe]) -> Done:
        """Build the last recipe. The others are those that it needs, and load from the cache as a rule."""
        try:
            for recipe in recipes:
                for module in recipe.modules:
                    self._import(module)
            differences = [_warm(recipe) for recipe in recipes]
        except UntrackableError as error:
            return Done(failure=str(error))
        except (Exception, SystemExit) as error:
            return Done(failure=f"it does not build outside the program ({_describe(error)})")
        return Done(difference=differences[-1])

    def _import(self, module: str) -> None:
        if module not in sys.modules and module not in self._failed_imports:
            self._connection.send(Importing(module))
            try:
                importlib.import_module(module)
            except UntrackableError as error:
                self._failed_imports[module] = str(error)
            except (Exception, SystemExit) as error:
                self._failed_imports[module] = f"`{module}` cannot be imported ({_describe(error)})"
            self._connection.send(Importing(None))
        if module in self._failed_imports:
            raise UntrackableError(self._failed_imports[module])


def _warm(recipe: Recipe) -> str | None:
    if not recipe.body:  # its imports build it
        return None
    importlib.import_module(recipe.framework)
    replay = importlib.import_module(f"jitscope.frameworks.{recipe.framework}.caching.warming.replay")
    return replay.warm(recipe.id, base64.b64decode(recipe.body))  # type: ignore[no-any-return]


def _describe(error: BaseException) -> str:
    """An error in one line. Numba's first lines only name the step that failed."""
    lines = [line for line in _COLOUR.sub("", str(error)).splitlines() if line.strip() and "Failed in " not in line]
    return clipped(": ".join([type(error).__name__, *lines[:1]]), _MAX_ERROR)


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    start: Start = connection.recv()
    for name, value in start.variables.items():
        os.environ.setdefault(name, value)
    runtime.enable(FRAMEWORKS)
    sys.path[:0] = start.path
    sys.meta_path.insert(0, _ScriptGuard(start.scripts))
    builder = _Builder(connection)
    while True:
        try:
            recipes = connection.recv()
        except EOFError:
            return
        connection.send(builder.build(recipes))
