"""Logs a recipe for each build that a recorded process loads or stores."""

from __future__ import annotations

import binascii
import os
import sys
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import dropwhile
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from numba.core.targetconfig import ConfigStack

from jitscope.buildcache import importable
from jitscope.buildcache.manifest import digest
from jitscope.buildcache.packages import module_of
from jitscope.frameworks.numba.caching import origins, ownership
from jitscope.frameworks.numba.caching.answers import Walk
from jitscope.frameworks.numba.caching.warming import replay
from jitscope.frameworks.numba.caching.warming.pickling import ObstacleError, Packer
from jitscope.recorder import session
from jitscope.recorder.faults import is_interruption
from jitscope.recorder.log import line

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.numba.caching.builds import Build
    from jitscope.frameworks.numba.caching.request import FunctionRequest
    from jitscope.frameworks.numba.caching.traces import Observation, Scopes

_MAX_TOTAL_BYTES = 64 * 10**6  # of one process's recipes
_WRAPPER_S = 0.1  # a guess at a loop's compile, which only orders the work
_CALLS = ("_compile_for_args", "GUFunc.__call__", "StencilFunc.__call__")  # where Numba compiles for a call
_LOADS_EXTENSIONS = "jitscope.frameworks.numba.caching.warming.extensions"
_OF_THE_MACHINE = ("NUMBA_CACHE_", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER")


class Recipes:
    """The recipes of this process. Without a recording, it logs nothing."""

    def __init__(self, runtime: Runtime, scopes: Scopes) -> None:
        self._runtime = runtime
        self._scopes = scopes
        self._made_by_numba: weakref.WeakSet[Any] = weakref.WeakSet()
        self._logged: dict[str, bool] = {}  # by their ids: whether each compiles a function, as opposed to importing
        self._setup = ""  # the latest such line
        self._bytes = 0
        self._before_extensions: set[str] | None = None  # the modules that were imported by then

    def note_extensions(self) -> None:
        """Numba is about to load its extensions, which it does once. A recording may start later."""
        self._before_extensions = set(sys.modules)

    def note_dispatcher(self, dispatcher: Any, /, *_: object, **__: object) -> None:
        """One that is made within a compile, as for an overload, is made again by warming its caller."""
        if session.active and self._scopes.stack:
            self._made_by_numba.add(dispatcher)

    def note_build(self, build: Build) -> None:
        """Take a build that has just ended."""
        request, identifier = build.served_request, build.version.digest_of_inputs
        if session.active and request and identifier:
            with self._guard():
                self._note_build(build, request, identifier)

    def note_wrapper(self, point: str, name: str, arguments: dict[str, Any]) -> None:
        """Take the loop that the function at `point` puts around a ufunc's kernel."""
        kernel = origins.of_library(arguments["cres"].library)
        if session.active and isinstance(kernel, origins.Version) and kernel.recipe:
            with self._guard():
                layout = {each: value for each, value in arguments.items() if each in ("signature", "sin", "sout")}
                self._note_wrapper(name, replay.Wrapper(point, kernel.recipe, layout))

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """A fault here costs only the recipe, and not the entry of the build's caller."""
        try:
            yield
        except Exception as error:
            if is_interruption(error):
                raise
            self._runtime.warn_of_fault(error)

    def _note_build(self, build: Build, request: FunctionRequest, identifier: str) -> None:
        version, is_nested = build.version, bool(self._scopes.stack)
        for observation in request.observations:
            if isinstance(observation.value, origins.Version):
                version.needs |= observation.value.needs
        if is_nested and build.subject.owner in self._made_by_numba:
            return
        if identifier not in self._logged:
            try:
                self._log_build(build, request, identifier)
            except ObstacleError as error:
                if not is_nested:  # or warming its caller may well build it
                    _write(identifier, build.subject.name, obstacle=str(error))
                return
        if self._logged[identifier]:
            version.recipe = identifier
            version.needs = {identifier}

    def _note_wrapper(self, name: str, wrapper: replay.Wrapper) -> None:
        identifier = digest(str(wrapper))
        if identifier not in self._logged:
            packer = Packer({wrapper.kernel})
            try:
                self._log(identifier, name, _WRAPPER_S, packer, packer.dumps(wrapper))
            except ObstacleError as error:
                _write(identifier, name, obstacle=str(error))

    def _log_build(self, build: Build, request: FunctionRequest, identifier: str) -> None:
        name, seconds = build.subject.name, request.compile_s
        importing = _note_imports_under_way()
        self._log_setup()
        if importing is None or not importable.is_library(importing):
            packer = Packer(build.version.needs)
            try:
                self._log(identifier, name, seconds, packer, _pack(build, request, packer))
                return
            except ObstacleError:
                if importing is None:
                    raise
        _write(identifier, name, seconds, modules=self._around_extensions([importing.__name__]))
        self._logged[identifier] = False

    def _log(self, identifier: str, name: str, seconds: float, packer: Packer, body: bytes) -> None:
        if self._bytes + len(body) > _MAX_TOTAL_BYTES:
            raise ObstacleError("the recording had no room left to describe it")
        self._bytes += len(body)
        _write(identifier, name, seconds, packer.needs, self._around_extensions(list(packer.modules)), body)
        self._logged[identifier] = True

    def _around_extensions(self, modules: list[str]) -> list[str]:
        """Have a worker load Numba's extensions where the program did, since the order of overloads is an input."""
        if self._before_extensions is None:
            return modules
        earlier = [module for module in modules if module in self._before_extensions]
        later = [module for module in modules if module not in self._before_extensions]
        return [*earlier, _LOADS_EXTENSIONS, *later] if later else earlier

    def _log_setup(self) -> None:
        """Log how a worker has to be set up, if that has changed."""
        names = [name for name in os.environ if name.startswith("NUMBA_") and not name.startswith(_OF_THE_MACHINE)]
        variables = {name: os.environ[name] for name in sorted(names)}
        setup = line("setup", **importable.describe_program(), variables=variables)
        if session.active and setup != self._setup:
            self._setup = setup
            session.active.write(setup)


def _write(
    identifier: str,
    name: str,
    seconds: float = 0.0,
    needs: Iterable[str] = (),
    modules: Iterable[str] = (),
    body: bytes = b"",
    obstacle: str | None = None,
) -> None:
    fields = {"id": identifier, "framework": "numba", "name": name, "seconds": seconds, "obstacle": obstacle}
    text = binascii.b2a_base64(body, newline=False).decode()
    if session.active:
        session.active.write(line("recipe", **fields, needs=sorted(needs), modules=list(modules), body=text))


def _note_imports_under_way() -> ModuleType | None:
    """The module whose import has led to this build, if any. Those of the user's that made a call become scripts."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    around_call = list(dropwhile(lambda frame: not frame.f_code.co_qualname.endswith(_CALLS), frames))
    for module in importable.being_imported(around_call):
        if importable.is_library(module):
            break
        importable.mark_as_script(module)
    modules = importable.being_imported(frames)
    return modules[0] if modules else None


def _pack(build: Build, request: FunctionRequest, packer: Packer) -> bytes:
    for module in _modules_in(request.observations):
        packer.add_module(module)
    subject = build.subject
    values = {label: (each.digest, each.text) for label, each in build.version.inputs.items() if each.text}
    make: Callable[..., replay.Compile]
    if subject.kind == "jit":
        make, parts = replay.Jit, packer.describe_subject(subject.owner, subject.arguments)
    else:
        make, parts = replay.OTHER_KINDS[subject.kind], replay.OTHER_KINDS[subject.kind].parts_of(subject)
    return packer.dumps(make(subject.arguments, subject.return_type, ConfigStack.top_or_none(), values, *parts))


def _modules_in(observations: Iterable[Observation]) -> list[str]:
    """The modules whose code a build has used. The function's own need not import those that extend Numba."""
    modules = dict.fromkeys(module_of(each) for each in _code_in(observations))
    return [module for module in modules if not ownership.is_own_module(module) and importable.is_importable(module)]


def _code_in(observations: Iterable[Observation]) -> Iterator[Any]:
    for question, _, answer, _ in observations:
        roots = question.roots if isinstance(question, Walk) else ()
        for each in (*answer.objects, *roots):
            if ownership.is_template(each) and ownership.is_overload(each):
                yield each._overload_func
            elif isinstance(each, (type, FunctionType)):
                yield each
