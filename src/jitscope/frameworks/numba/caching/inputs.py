"""The key of one Numba compile."""

from __future__ import annotations

import copy
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import compiler, config, entrypoints

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import Input, Manifest, digest
from jitscope.buildcache.packages import full_name, shortened
from jitscope.buildcache.request import Key
from jitscope.frameworks.numba.caching.objects import NumbaWalker, option_text

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.history import History

_NO_EFFECT = ("CACHE_", "DEBUG_CACHE", "CUDA_", "COLOR_SCHEME")
# With these set, the user wants to watch the compile itself.
_DIAGNOSTICS = ("DUMP_", "DEBUG_", "PARALLEL_DIAGNOSTICS", "LLVM_PASS_TIMINGS", "ANNOTATE", "CHROME_TRACE")
_UNSET = (0, None, "", "none")
_MAX_TEXT = 60


class Subject(NamedTuple):
    """One signature that is about to be compiled."""

    kind: str  # "jit", "ufunc" or "cfunc"
    owner: Any  # a dispatcher, a ufunc's dispatcher, or a cfunc's compiler
    arguments: tuple[Any, ...]
    return_type: Any
    flags: Any = None  # if they do not follow from the owner's options

    @property
    def name(self) -> str:
        return shortened(full_name(self.owner.py_func))

    @property
    def typing_context(self) -> Any:
        return self.owner.targetdescr.typing_context

    @property
    def target_context(self) -> Any:
        return self.owner.targetdescr.target_context


def prepare(subject: Subject) -> None:
    """Do what the compile would do before it reads anything."""
    config.reload_config()
    entrypoints.init_all()
    subject.target_context.refresh()


def walk(subject: Subject, history: History) -> tuple[Key, NumbaWalker]:
    """The compile's key, and the finished walk that made it. The key is only true if the walker has no refusal."""
    walker = NumbaWalker(history)
    general_extensions = history.extensions.general(subject.typing_context, subject.target_context)
    if subject.kind == "jit":
        walker.token(subject.owner)
    else:
        walker.add_function_and_options(subject.owner, f"jitted {subject.name}")
    with walker.mode(running=False, where="an argument"):
        signature = walker.tokens(subject.arguments, subject.return_type)
    extensions = _extensions(walker, general_extensions)
    _add_patches(walker, history.patches)
    walker.finish()

    flags = _flags(subject)
    manifest = walker.manifest | extensions | _options("flag ", flags)
    manifest |= _settings(walker) | _toolchain(subject.target_context)
    if flags.get("debuginfo"):  # which is where file names and line numbers end up in the code
        places = sorted((code.co_filename, code.co_firstlineno, code.co_linetable) for code in walker.code)
        manifest["line numbers"] = Input(digest(ascii(places)))
    slot = digest(subject.kind, subject.name, signature)
    return Key("numba", subject.name, slot, manifest), walker


def _extensions(walker: NumbaWalker, registrations: list[tuple[str, Any]]) -> Manifest:
    """One input for all the registrations that share a name."""
    tokens = defaultdict(list)
    for name, registration in registrations:
        label = shortened(f"the extension {name}")
        with walker.mode(running=True, where=label):
            tokens[label].append(walker.token(registration))
    return {label: Input(digest(*dict.fromkeys(found))) for label, found in tokens.items()}


def _add_patches(walker: NumbaWalker, patches: dict[str, Any]) -> None:
    for label, patch in patches.items():
        walker.add(label, patch, running=True)
    # Numba's own helpers stay as they were compiled, with a patch or without.
    identities = [id(patch) for patch in patches.values()]
    walker.check_unchanged(compiler, "patches", ascii(identities), "a patch to Numba")


def _flags(subject: Subject) -> dict[str, Any]:
    """The compiler's flags, with those that a callee inherits from the caller that happens to compile it first."""
    flags = subject.flags
    if flags is None:
        flags = compiler.Flags()
        options = {name: copy.copy(value) for name, value in subject.owner.targetoptions.items()}  # parsing pops
        subject.owner.targetdescr.options.parse_as_flags(flags, options)
    return {name: value for name, value in flags.values().items() if name != "inline"}


def _options(prefix: str, values: dict[str, Any]) -> Manifest:
    manifest = {}
    for name, value in values.items():
        text = option_text(value)
        manifest[prefix + name] = Input(digest(text), text[:_MAX_TEXT])
    return manifest


def _settings(walker: NumbaWalker) -> Manifest:
    """Numba's configuration, which holds all the NUMBA_* variables."""
    names = [name for name in vars(config) if name.isupper() and not name.startswith(_NO_EFFECT)]
    chosen = {}
    for name in names:
        value = getattr(config, name)
        if name.startswith(_DIAGNOSTICS) and value not in _UNSET:
            with walker.mode(running=False, where=f"NUMBA_{name}"):
                walker.refuse("asks to watch the compile")
        if value is not None:
            chosen[name] = value
    return {"Numba's settings": Input(digest(*sorted(names)))} | _options("numba.config.", chosen)


def _toolchain(target_context: Any) -> Manifest:
    triple, processor, features = target_context.codegen().magic_tuple()
    return {
        "the processor": Input(digest(triple, processor, features), processor),
        **toolchain.basics(),
        **toolchain.package("numba"),
        **toolchain.package("llvmlite"),
        **toolchain.package("numpy", sources=False),
    }
