"""Records `Program.build`, and remembers which build each OpenCL program came from."""

from __future__ import annotations

from hashlib import sha1
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.frameworks.pyopencl import causes, pocl, startup
from jitscope.frameworks.pyopencl.dictionaries import Dictionaries
from jitscope.model import vocabulary
from jitscope.recorder.callsite import asker
from jitscope.recorder.lookalikes import Lookalikes, kernel_names

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds, Finish
    from jitscope.recorder.callsite import Asker
    from jitscope.recorder.hooks import Hooks

_DRIVER = ("compile", "OpenCL driver")
_CL_PROGRAM_BUILD_OPTIONS = 0x1182


def _digest(source: str, options: str) -> str:
    return sha1(f"{source}\0{options}".encode(errors="replace"), usedforsecurity=False).hexdigest()[:16]


class _Text(NamedTuple):
    """What a program was built from. One that was made from binaries has no source."""

    source: str
    flags: str
    digest: str


class Program:
    """What is known of one OpenCL program. It has no `build` if it was built before the recording began."""

    def __init__(self, program: Any, digest: str, build: Build | None) -> None:
        self.digest = digest
        self.build = build
        self.has_mixed_devices = len({device.name for device in program.devices}) > 1
        self.tags: dict[tuple[str, str], Any] = {}  # by kernel and device: `program.name` is a new object each time


class Programs:
    """The OpenCL programs of this process, and the hooks that see them built."""

    def __init__(self, hooks: Hooks, builds: Builds) -> None:
        self._builds = builds
        self.lookalikes = Lookalikes(builds)
        self._dictionaries = Dictionaries(hooks, builds)
        self._startup = startup.Startup(builds)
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
                options = program.get_build_info(program.devices[0], _CL_PROGRAM_BUILD_OPTIONS)
                digest = _digest(program.source or str(address), options)
            except Exception:  # a program made from binaries has no source
                digest = str(address)
            self._by_address[address] = Program(program, digest, None)
        return self._by_address[address]

    def _open(self, name: str) -> tuple[Build, Asker | None]:
        """The build to charge, and who asked for it if it is a new one. A code generator's build goes on."""
        current = self._builds.current
        if current and current.framework != "user":
            return current, None
        asked = asker()
        return self._builds.new("pyopencl", name, asked.file, asked.line), asked

    def _build(self, program: Any, options: Any = None, *_: object, **__: object) -> Finish:
        source = vars(program).get("_source") or ""
        if isinstance(source, bytes):
            source = source.decode(errors="replace")
        flags = options if isinstance(options, str) else " ".join(map(str, options or ()))
        context = vars(program).get("_context") or program.context
        on_pocl = context.devices[0].platform.name == pocl.PLATFORM
        build, asked = self._open(_title(kernel_names(source)))
        finish = self._builds.enter(build, *_DRIVER)
        cache_before = pocl.cache_state() if on_pocl and source else None
        watch = self._startup.watch() if on_pocl and source else None

        def end(result: object, error: BaseException | None) -> None:
            try:
                if watch:
                    self._startup.charge(watch)
                if error:
                    return
                text = _Text(source, flags, _digest(source or str(program.int_ptr), flags))
                self._by_address[program.int_ptr] = Program(program, text.digest, build)
                outcome = _cache_outcome(program, on_pocl, cache_before) if source else "off"
                if asked:
                    self._describe(build, asked, program, text, context.int_ptr)
                    if not build.ours:
                        build.cache = outcome
                    self._dictionaries.built(build, source)
                if source:
                    self.lookalikes.add(build, source, flags)
                if source and outcome in ("miss", "off"):
                    build.note_miss(causes.DRIVER_MISS)
            finally:
                finish(result, error)

        return end

    def _link(self, *_: object, **__: object) -> Finish:
        build, _asked = self._open("linked program")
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

    def _describe(self, build: Build, asked: Asker, program: Any, text: _Text, context: int) -> None:
        """Fill in a build that is only this program's: its name, its unit, and why that was built again."""
        source, flags, digest = text
        self._name(build, program)
        build.can_cache = bool(source)
        if asked.through_library:
            build.set_library_kernel(digest)
        if digest in self._units:
            build.unit, earlier_context = self._units[digest]
            build.reason = vocabulary.REDEFINED
            build.explain(causes.SAME_SOURCE if context == earlier_context else causes.OTHER_CONTEXT)
        elif build.unit in self._latest:
            build.reason = vocabulary.SOURCE
            build.explain(causes.of_edit(*self._latest[build.unit], source, flags))
        self._units[digest] = build.unit, context
        self._latest[build.unit] = source, flags


def _title(names: list[str]) -> str:
    return ", ".join(filter(None, names)) or "OpenCL program"


def _cache_outcome(program: Any, on_pocl: bool, before: dict[str, int] | None) -> str | None:
    """A build's `cache`. It is None where the driver keeps a cache that cannot be seen into."""
    description, was_cached, _ = vars(program).get("_build_duration_info") or ("", False, 0)
    if was_cached or "cache miss" in description:  # PyOpenCL's own cache of binaries
        return "hit" if was_cached else "miss"
    if vars(program).pop("_jitscope_was_loaded", False):  # from our cache, so PoCL only unpacked it into its folder
        return "hit"
    if not on_pocl:
        return None
    if not pocl.cache_is_on():
        return "off"
    after = pocl.cache_state()
    if after is None:
        return None
    return "hit" if after == before else "miss"
