"""The manifest of one Numba compile."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import compiler, config, entrypoints

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import digest
from jitscope.buildcache.walker import shortened
from jitscope.frameworks.numba.caching.objects import NumbaWalker, option_text

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.memory import Memory

_NO_EFFECT = ("CACHE_", "DEBUG_CACHE", "CUDA_", "COLOR_SCHEME")
# With these set, the user wants to watch the compile itself.
_DIAGNOSTICS = ("DUMP_", "DEBUG_", "PARALLEL_DIAGNOSTICS", "LLVM_PASS_TIMINGS", "ANNOTATE", "CHROME_TRACE")


class Subject(NamedTuple):
    """A dispatcher, a ufunc's dispatcher or a cfunc's compiler, about to compile one signature."""

    kind: str
    owner: Any
    arguments: tuple[Any, ...]
    return_type: Any
    flags: Any  # if they do not follow from the owner's options

    @property
    def name(self) -> str:
        function = self.owner.py_func
        return shortened(f"{function.__module__}.{function.__qualname__}")


def prepare(subject: Subject) -> None:
    """Do what the compile would do before it reads anything."""
    config.reload_config()
    entrypoints.init_all()
    subject.owner.targetdescr.target_context.refresh()


def walk(subject: Subject, memory: Memory) -> tuple[str, NumbaWalker]:
    """The slot, and a finished walk."""
    owner, walker = subject.owner, NumbaWalker(memory)
    target = owner.targetdescr
    general = memory.extensions.general(target.typing_context, target.target_context)
    if subject.kind == "jit":
        walker.special(owner)
    else:
        walker.describe(owner, f"jitted {subject.name}")
    with walker.mode(False, "an argument"):
        signature = walker.tokens(subject.arguments, subject.return_type)
    by_name: dict[str, dict[str, None]] = {}
    for name, item in general:
        label = shortened(f"the extension {name}")
        with walker.mode(True, label):
            by_name.setdefault(label, {})[walker.token(item)] = None
    patches = memory.patches
    for label, patch in patches.items():
        walker.add(label, patch, running=True)
    # Numba's own helpers stay as they were compiled, with a patch or without.
    memory.check_unchanged(compiler, "patches", ascii([*map(id, patches.values())]), walker, "a patch to Numba")
    walker.finish()
    flags = _flags(subject)
    walker.manifest |= {label: (digest(*tokens), "") for label, tokens in by_name.items()}
    walker.manifest |= _settings({f"flag {name}": value for name, value in flags.items()})
    walker.manifest |= _environment(walker, target.target_context)
    if flags.get("debuginfo"):  # which is where file names and line numbers end up in the code
        places = sorted((code.co_filename, code.co_firstlineno, code.co_linetable) for code in walker.code)
        walker.manifest["line numbers"] = digest(ascii(places)), ""
    return digest(subject.kind, subject.name, signature), walker


def _flags(subject: Subject) -> dict[str, Any]:
    """With those that a callee inherits from the caller that happens to compile it first."""
    flags = subject.flags
    if flags is None:
        flags = compiler.Flags()
        options = {name: copy.copy(value) for name, value in subject.owner.targetoptions.items()}  # parsing pops
        subject.owner.targetdescr.options.parse_as_flags(flags, options)
    return {name: value for name, value in flags.values().items() if name != "inline"}


def _settings(values: dict[str, Any]) -> dict[str, tuple[str, str]]:
    texts = {name: option_text(each) for name, each in values.items()}
    return {name: (digest(text), text[:60]) for name, text in texts.items()}


def _environment(walker: NumbaWalker, target_context: Any) -> dict[str, tuple[str, str]]:
    settings = {
        name: value for name, value in vars(config).items() if name.isupper() and not name.startswith(_NO_EFFECT)
    }
    if watching := [
        name for name, value in settings.items() if name.startswith(_DIAGNOSTICS) and value not in (0, None, "", "none")
    ]:
        with walker.mode(False, f"NUMBA_{watching[0]}"):
            walker.refuse("asks to watch the compile")
    triple, processor, features = target_context.codegen().magic_tuple()
    return {
        "Numba's settings": (digest(*sorted(settings)), ""),
        **_settings({f"numba.config.{name}": value for name, value in settings.items() if value is not None}),
        "the processor": (digest(triple, processor, features), processor),
        **toolchain.basics(),
        **toolchain.package("numba"),
        **toolchain.package("llvmlite"),
        **toolchain.package("numpy", sources=False),
    }
