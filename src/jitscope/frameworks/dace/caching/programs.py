"""The build of a `dace.program`. It is looked up between DaCe's preprocessor and its parser."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import dace

from jitscope.buildcache.manifest import UntrackableError, digest, digest_of
from jitscope.frameworks.dace.caching import graphs, settings, versions
from jitscope.frameworks.dace.caching.attempts import Attempt
from jitscope.frameworks.dace.caching.sources import ORIGIN, Sources, origins
from jitscope.frameworks.dace.caching.values import name_of

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.dace.caching.reading import Preprocessed
    from jitscope.frameworks.dace.caching.values import Rule


class Hit(BaseException):
    """Leaves DaCe's build. It is no `Exception`, because DaCe catches those."""

    def __init__(self, compiled: Any, parsed: Any) -> None:
        self.compiled, self.parsed = compiled, parsed


class ProgramAttempt(Attempt):
    """`extras` are whatever else decides the build, by label. `call` is the arguments, if it is for a call."""

    def __init__(
        self,
        runtime: Runtime,
        rules: Sequence[Rule],
        program: Any,
        extras: dict[str, Any],
        call: tuple[Sequence[Any], dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(runtime, rules)
        self.program, self.call = program, call
        self.origin = ""
        self._extras = extras
        self._root: Preprocessed | None = None
        self._sources: Sources | None = None
        self._decided = False

    def preprocessed(self, source: Preprocessed) -> None:
        if not self._decided:
            self._root = source
        elif self.building and self._sources and not self.obstacle:
            with self.guard("recording for the cache"):
                if not self._sources.foresaw(source):
                    raise UntrackableError(f"`{name_of(source.function)}` depends on how its caller is parsed")

    def decide(self, memory: Any, key: Any) -> None:
        """DaCe has made a key for its in-memory cache. Raises `Hit`."""
        if self._root is None or memory is not self.program._cache:
            return
        root, self._root, self._decided, found = self._root, None, True, None
        self.begin()
        if self.obstacle:
            return
        with self.guard("checking the cache"):
            self._describe(root, [memory.get(key)] if memory.has(key) else [])
            signature = "".join(item[0] for label, item in self.base.items() if label.startswith("argument "))
            found = self.look_up(str(self.program.f.__module__), name_of(self.program.f), signature)
        if found:
            raise Hit(*found)

    def _describe(self, root: Preprocessed, reused: list[Any]) -> None:
        shared = settings.manifest()
        sources = self._sources = Sources(self.rules)
        sources.add_root(self.program, root)
        for label, value in self._extras.items():
            sources.values.add(label, value)
        self.base = sources.manifest() | shared
        self.origin = digest_of(self.base)
        for origin in set(origins(self.program, reused)) - {self.origin}:
            self.base["an earlier call"] = origin, ""
            self.origin = digest(self.origin, origin)
        if self.call and is_specialized(self.program):
            sizes = _sizes(self.program, *self.call)
            self.base["the sizes given to auto_optimize"] = digest(sizes), sizes[:80]

    def parse_ended(self, program: Any, sdfg: Any) -> None:
        if self.building and self.call and program is self.program and not self.obstacle:
            with self.guard("recording for the cache"):
                self.parsed = graphs.freeze(sdfg)

    def loaded(self, compiled: Any) -> None:
        if not self.obstacle:
            with self.guard("storing in the cache"):
                self.store(self.details_of(compiled), self.pack(compiled, self.parsed))
        self._sources = None
        self.conclude()

    def remembered(self, memory: Any, key: Any) -> None:
        """DaCe has added an entry to its in-memory cache."""
        if self.call and self.origin and memory is self.program._cache and not self.obstacle and memory.has(key):
            setattr(memory.get(key), ORIGIN, self.origin)

    def adopt(self, hit: Hit) -> dict[str, Any]:
        """Leave the program as its first call would have, and return the library's arguments."""
        assert self.call
        program, (args, kwargs) = self.program, self.call
        argtypes, mapping, constants, given = program._get_type_annotations(args, kwargs)
        arguments: dict[str, Any] = program._create_sdfg_args(hit.parsed, args, kwargs | mapping)
        memory = program._cache
        key = memory.make_key(argtypes, given, program.closure_array_keys, program.closure_constant_keys, constants)
        if is_specialized(program) and versions.IS_2:
            memory.add(key, hit.parsed, None)
            key = program._specialized_key(key, hit.parsed, arguments, argtypes, given, constants)
        memory.add(key, hit.parsed, hit.compiled)
        return arguments


def is_specialized(program: Any) -> bool:
    return bool(program.autoopt or dace.Config.get_bool("optimizer", "autooptimize"))


def _sizes(program: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
    """All that the values of symbols can come from."""
    given = program.default_args | dict(zip(program.argnames, args, strict=False)) | kwargs
    given |= {f"*{index}": each for index, each in enumerate(args) if index >= len(program.argnames)}
    found = []
    for name, value in sorted(given.items()):
        if isinstance(value, numbers.Number):
            if isinstance(value, numbers.Integral) or name not in program.argnames or name in program.symbols:
                found.append(f"{name}={value!r}")
        elif name not in program.constant_args:
            data = dace.data.create_datadescriptor(value)
            found.append(f"{name}: {data.shape} by {data.strides}")
    return ", ".join(found)
