"""The build of a `dace.program`. It is looked up between DaCe's preprocessor and its parser."""

from __future__ import annotations

import numbers
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import dace

from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.manifest import Input, UntrackableError, digest, digest_of
from jitscope.buildcache.states import Refused
from jitscope.frameworks.dace.caching import graphs, keys, settings, versions
from jitscope.frameworks.dace.caching.request import DaceRequest
from jitscope.frameworks.dace.caching.sources import ORIGIN, Sources, origins

if TYPE_CHECKING:
    from jitscope.buildcache.backends import Rule
    from jitscope.buildcache.entries import Artifact
    from jitscope.buildcache.leases import Leases
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.dace.caching.functions import Preprocessed
    from jitscope.frameworks.dace.caching.libraries import Loaded


class SkipBuild(BaseException):
    """Leaves DaCe's build on a hit. It is no `Exception`, because DaCe catches those."""

    def __init__(self, loaded: Loaded) -> None:
        self.loaded = loaded


class Arguments(NamedTuple):
    """The arguments of a program's call."""

    args: Sequence[Any]
    kwargs: dict[str, Any]


class Order(NamedTuple):
    """What DaCe has been asked to build."""

    program: Any
    extras: dict[str, Any]  # whatever else decides the build, by label
    call: Arguments | None = None  # if the build is for a call
    refusal: str | None = None


class ProgramRequest(DaceRequest):
    """A program's build, keyed on what the preprocessor made of it.

    `reused` holds the entry of DaCe's in-memory cache, if there is one, whose SDFG DaCe will use instead of parsing.
    """

    def __init__(
        self, leases: Leases, rules: Sequence[Rule], order: Order, root: Preprocessed, reused: list[Any]
    ) -> None:
        shared = settings.manifest()
        self.sources = Sources(rules)
        self.sources.add_root(order.program, root, order.extras)
        manifest = self.sources.manifest() | shared

        self.origin = digest_of(manifest)  # what the parsed SDFG is made from
        for earlier in set(origins(order.program, reused)) - {self.origin}:
            manifest["an earlier call"] = Input(earlier)
            self.origin = digest(self.origin, earlier)
        if order.call and _is_specialized(order.program):
            sizes = _sizes(order.program, order.call)
            manifest["the sizes given to auto_optimize"] = Input(digest(sizes), sizes[:80])

        super().__init__(leases, keys.of_program("dace", order.program.f, manifest))
        self._parsed: bytes | None = None

    def keep_parsed(self, sdfg: Any) -> None:
        """Keep the SDFG as it is now, before DaCe optimises it in place."""
        self._parsed = graphs.freeze(sdfg)

    def pack(self, result: Any) -> Artifact:
        return self.read_build_folder(result, self._parsed)


class ProgramAttempt(Attempt[ProgramRequest]):
    """Follows DaCe through a call or a `compile()` of a program, which may or may not need a build."""

    def __init__(self, runtime: Runtime, rules: Sequence[Rule], order: Order) -> None:
        super().__init__(runtime)
        self._rules = rules
        self._order = order
        self._root: Preprocessed | None = None  # between the preprocessor and the look-up
        self._was_looked_up = False
        self._origin: str | None = None
        self._library: Any = None  # once it is built

    @property
    def extras(self) -> dict[str, Any]:
        return self._order.extras

    def preprocessed(self, source: Preprocessed) -> None:
        if self._was_looked_up:
            self.observe(lambda request: request.sources.check_foreseen(source))
        else:
            self._root = source

    def made_key(self, memory: Any, key: Any) -> None:
        """Look the build up, now that DaCe has made a key for its in-memory cache. Raises `SkipBuild`."""
        root = self._root
        if root is None or memory is not self._order.program._cache:
            return
        self._root = None
        self._was_looked_up = True
        hit = self.look_up(lambda: self._make_request(root, memory, key))
        if hit:
            raise SkipBuild(hit.result)

    def _make_request(self, root: Preprocessed, memory: Any, key: Any) -> ProgramRequest:
        if self._order.refusal:
            raise UntrackableError(self._order.refusal)
        reused = [memory.get(key)] if memory.has(key) else []
        request = ProgramRequest(self._runtime.leases, self._rules, self._order, root, reused)
        self._origin = request.origin
        return request

    def parsed(self, program: Any, sdfg: Any) -> None:
        if self._order.call and program is self._order.program:
            self.observe(lambda request: request.keep_parsed(sdfg))

    def loaded(self, compiled: Any) -> None:
        """Store the library that DaCe has built, and let others go on before the program runs."""
        self._library = compiled
        self.store(compiled)
        self.end()

    def take_library(self, folder: str) -> Any:
        """The library that has just been built, if that was in this folder. It is handed out once."""
        library, self._library = self._library, None
        is_in_folder = library is not None and os.path.realpath(library.sdfg.build_folder) == os.path.realpath(folder)
        return library if is_in_folder else None

    def remembered(self, memory: Any, key: Any) -> None:
        """Mark the entry that DaCe has added to its in-memory cache, since a later build may use its SDFG."""
        is_tracked = self._origin is not None and not isinstance(self.state, Refused)
        is_of_this_call = self._order.call is not None and memory is self._order.program._cache
        if is_tracked and is_of_this_call and memory.has(key):
            setattr(memory.get(key), ORIGIN, self._origin)


def adopt(program: Any, call: Arguments, loaded: Loaded) -> dict[str, Any]:
    """After a hit, leave the program as its first call would have. Returns the library's arguments."""
    argtypes, mapping, constants, given = program._get_type_annotations(call.args, call.kwargs)
    arguments: dict[str, Any] = program._create_sdfg_args(loaded.parsed, call.args, call.kwargs | mapping)
    memory = program._cache
    key = memory.make_key(argtypes, given, program.closure_array_keys, program.closure_constant_keys, constants)
    if _is_specialized(program) and versions.IS_2:
        memory.add(key, loaded.parsed, None)
        key = program._specialized_key(key, loaded.parsed, arguments, argtypes, given, constants)
    memory.add(key, loaded.parsed, loaded.compiled)
    return arguments


def _is_specialized(program: Any) -> bool:
    """Whether the values of symbols are built into the code."""
    return bool(program.autoopt or dace.Config.get_bool("optimizer", "autooptimize"))


def _sizes(program: Any, call: Arguments) -> str:
    """All that the values of symbols can come from."""
    given = dict(program.default_args)
    for index, value in enumerate(call.args):
        name = program.argnames[index] if index < len(program.argnames) else f"*{index}"
        given[name] = value
    given |= call.kwargs

    sizes = []
    for name, value in sorted(given.items()):
        if isinstance(value, numbers.Number):
            names_a_symbol = name in program.symbols or name not in program.argnames
            if names_a_symbol or isinstance(value, numbers.Integral):
                sizes.append(f"{name}={value!r}")
        elif name not in program.constant_args:
            data = dace.data.create_datadescriptor(value)
            sizes.append(f"{name}: {data.shape} by {data.strides}")
    return ", ".join(sizes)
