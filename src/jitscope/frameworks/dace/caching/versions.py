"""What differs between DaCe 2.0 and the branch before it that NDSL pins, which still calls itself 1.0.0."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

import dace
from dace.codegen import compiler

IS_2 = dace.__version__.split(".")[:2] == ["2", "0"]
IS_TESTED = IS_2 or (dace.__version__ == "1.0.0" and "build_folder_mode" in dace.Config.get("compiler"))


def build_folder_root() -> str:
    return str(dace.sdfg.sdfg.build_folder_root() if IS_2 else dace.Config.get("default_build_folder"))


def shared_build_folders() -> list[str]:
    """Where the precompiled header is."""
    return [compiler.build_cache_root()] if IS_2 else []


def is_instrumented(sdfg: Any) -> bool:
    """Whether any part is instrumented. The branch's own method says yes to any graph with an access node."""
    parts = [sdfg, *(node for node, _ in sdfg.all_nodes_recursive())]
    return any(part.instrument.name != "No_Instrumentation" for part in parts if hasattr(part, "instrument"))


def host_compiler() -> str:
    if IS_2:
        return str(import_module("dace.codegen.compiler_family").host_compiler())
    return str(dace.Config.get("compiler", "cpu", "executable") or os.environ.get("CXX") or "c++")
