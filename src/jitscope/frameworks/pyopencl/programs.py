"""Records `Program.build`, and remembers which build each OpenCL program came from."""

from __future__ import annotations

import re
from hashlib import sha1
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.pyopencl import pocl
from jitscope.model import vocabulary
from jitscope.recorder.callsite import callsite
from jitscope.recorder.values import first_difference

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds, Finish
    from jitscope.recorder.hooks import Hooks

_KERNEL = re.compile(r"\b(?:__)?kernel\b[^;{]*?\bvoid\s+(?:__attribute__\s*\(\(.*?\)\)\s*)*(\w+)\s*\(")
_DRIVER = ("compile", "OpenCL driver")


def _digest(source: str, options: str) -> str:
    return sha1(f"{source}\0{options}".encode(errors="replace"), usedforsecurity=False).hexdigest()[:16]


class Program:
    def __init__(self, program: Any, digest: str, build: Build | None) -> None:
        self.digest, self.build = digest, build
        self.has_mixed_devices = len({device.name for device in program.devices}) > 1
        self.tags: dict[tuple[str, str], Any] = {}  # by kernel and device: `program.name` is a new object each time


class Programs:
    def __init__(self, hooks: Hooks, builds: Builds) -> None:
        self._builds = builds
        self._by_address: dict[int, Program] = {}  # a new program overwrites a dead one's entry
        self._units: dict[str, tuple[str, int]] = {}  # the unit and the context of each digest
        self._latest: dict[str, tuple[str, str]] = {}  # the source and options of each unit
        hooks.wrap("pyopencl:Program.build", "OpenCL builds", self._build)
        hooks.wrap("pyopencl:Program.compile", "separately compiled programs", self._build)
        hooks.wrap("pyopencl:link_program", "linked programs", self._link)

    def origin(self, kernel: Any) -> Program:
        program = kernel.program
        address = program.int_ptr
        if address not in self._by_address:  # built before the recording began
            try:
                options = program.get_build_info(program.devices[0], 0x1182)  # CL_PROGRAM_BUILD_OPTIONS
                digest = _digest(program.source or str(address), options)
            except Exception:  # a program made from binaries has no source
                digest = str(address)
            self._by_address[address] = Program(program, digest, None)
        return self._by_address[address]

    def _open(self, name: str) -> tuple[Build, bool]:
        """A code generator's build goes on; otherwise this is a build of its own."""
        current = self._builds.current
        if current and current.framework != "user":
            return current, False
        return self._builds.new("pyopencl", name, *callsite()), True

    def _build(self, program: Any, options: Any = None, *_: object, **__: object) -> Finish:
        source = vars(program).get("_source") or ""
        source = source.decode(errors="replace") if isinstance(source, bytes) else source
        flags = options if isinstance(options, str) else " ".join(map(str, options or ()))
        context = vars(program).get("_context") or program.context
        on_pocl = context.devices[0].platform.name == pocl.PLATFORM
        build, own = self._open(_title(_KERNEL.findall(source)))
        finish = self._builds.enter(build, *_DRIVER)
        cache_before = pocl.cache_state() if on_pocl and own else None

        def end(result: object, error: BaseException | None) -> None:
            try:
                digest = _digest(source or str(program.int_ptr), flags)
                if not error:
                    self._by_address[program.int_ptr] = Program(program, digest, build)
                if own and not error:
                    self._name(build, program)
                    build.cache = _cache_outcome(program, on_pocl, cache_before) if source else "off"
                    build.can_cache = bool(source)
                    self._explain(build, digest, source, flags, context.int_ptr)
            finally:
                finish(result, error)

        return end

    def _link(self, *_: object, **__: object) -> Finish:
        build, _own = self._open("linked program")
        finish = self._builds.enter(build, *_DRIVER)

        def end(program: Any, error: BaseException | None) -> None:
            if not error:
                self._name(build, program)
                build.cache = None
                self._by_address[program.int_ptr] = Program(program, f"{build.unit}:{build.id}", build)
            finish(program, error)

        return end

    @staticmethod
    def _name(build: Build, program: Any) -> None:
        try:
            build.name = _title(program.kernel_names.split(";"))
        except Exception:  # compiled but not linked: keep the names read from the source
            return
        build.unit = f"pyopencl:{build.file}:{build.line}:{build.name}"

    def _explain(self, build: Build, digest: str, source: str, flags: str, context: int) -> None:
        if digest in self._units:
            build.unit, earlier_context = self._units[digest]
            build.reason = vocabulary.REDEFINED
            build.explain("the same source was built again" + ", for another context" * (context != earlier_context))
        elif build.unit in self._latest:
            build.reason = vocabulary.SOURCE
            build.explain(_difference(*self._latest[build.unit], source, flags))
        self._units[digest] = build.unit, context
        self._latest[build.unit] = source, flags


def _title(names: list[str]) -> str:
    return ", ".join(filter(None, names)) or "OpenCL program"


def _cache_outcome(program: Any, on_pocl: bool, before: dict[str, int] | None) -> str | None:
    """None where the driver keeps a cache that cannot be seen into."""
    description, was_cached, _ = vars(program).get("_build_duration_info") or ("", False, 0)
    if was_cached or "cache miss" in description:  # PyOpenCL's own cache of binaries
        return "hit" if was_cached else "miss"
    if not on_pocl:
        return None
    if not pocl.cache_is_on():
        return "off"
    after = pocl.cache_state()
    return None if after is None else "hit" if after == before else "miss"


def _difference(old_source: str, old_flags: str, source: str, flags: str) -> str:
    if old_flags != flags:
        return f"build options `{old_flags}` became `{flags}`"
    return first_difference(old_source, source)
