"""DaCe's precompiled header, which saves much of a small build. If it fails, DaCe goes on without a word."""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING, Any

import dace

from jitscope.model import vocabulary

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.session import Session

_COMPILER = "dace.codegen.compiler"
_STANDARD = re.compile(r"(?<!\S)--?std=(?:c|gnu)\+\+(\w\w)(?!\S)")
_BEFORE_CPP20 = ("98", "03", "0x", "11", "1y", "14", "1z", "17")


def install(session: Session, hooks: Hooks) -> None:
    """Time the header, and remark on one that was wanted and not made."""

    def see_result(folder: str | None, *_: object) -> None:
        build, compiler = session.builds.current, sys.modules[_COMPILER]
        if folder is None and build is not None and _is_wanted(compiler):
            identifier, detail = _why_it_failed(compiler)
            session.builds.remark(build, identifier, detail, build.file, build.line)

    timed = session.passes.tool("c++", "setup", vocabulary.HEADER_STEP)
    point = f"{_COMPILER}:prepare_precompiled_header"
    hooks.wrap(point, "the precompiled header's time", timed, see_result, optional=True)


def _is_wanted(compiler: Any) -> bool:
    return bool(compiler.CACHES_SUPPORTED and dace.Config.get_bool("compiler", "precompiled_header"))


def _why_it_failed(compiler: Any) -> tuple[str, str]:
    """A remark's id and message. DaCe drops the compiler's error, so this goes by the settings."""
    root = compiler.build_cache_root()
    if not os.access(root, os.W_OK):
        return vocabulary.HEADER_FAILED, f"DaCe cannot write to {root}, which DACE_BUILD_CACHE_DIR moves"

    # DaCe's headers need C++20. For a library, CMake puts DaCe's own -std last; for the header, the user's comes last.
    standards = list(_STANDARD.finditer(dace.Config.get("compiler", "cpu", "args") or ""))
    if standards and standards[-1][1] in _BEFORE_CPP20:
        return vocabulary.HEADER_FLAG, standards[-1][0]
    return vocabulary.HEADER_FAILED, f"the compiler rejects it with the flags in compiler.cpu.args, or {root} is full"
