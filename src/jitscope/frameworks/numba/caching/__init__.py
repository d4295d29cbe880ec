"""The build cache for Numba. docs/architecture.md explains the design, and docs/cache.md its limits.

Nothing is predicted. A compile leaves a *trace*: the *questions* that it put to the program, such as what a global
holds or what an overload returns for some types, each with its *answer*. A look-up asks them again, in order.

    compiles, builds, request, subjects     the look-up and the store: start here
    answers, questions, registries          what can be asked
    observers/, traces, origins             how a compile's questions are noticed, and whose they are
    descriptions, walks, tokens, stencils   how an answer is put into words
    environment, switches, tables           what all builds share
    threads                                 what depends on the number of cores
    subroutines, skipped, postponed         what earlier builds and hits leave to later ones
    listing, libraries, results, pickling   what is stored
    pointers, symbols                       the addresses within stored code
    embedded, notices                       the exceptions and warnings of a hit
    wrappers                                the loops around ufuncs
    fallback                                Numba's own cache, for what ours refuses
    warming/                                the recipes for `jitscope cache warm`

*Own* code is that of Numba, llvmlite, NumPy and Python, which the key holds as a whole. All other code is *foreign*.
A *helper* is a function that Numba compiles for its own purposes. Its callers take on its trace, and hold its code.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitscope.frameworks.numba.caching import switches

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


def watch_dependency(hooks: Hooks) -> None:
    """Called at the import of llvmlite, which may come before Numba's or in the middle of it."""
    switches.watch_llvm(hooks)


def install(runtime: Runtime, hooks: Hooks) -> None:
    from jitscope.frameworks.numba.caching.compiles import Compiles  # which imports Numba

    Compiles(runtime).install(hooks)
