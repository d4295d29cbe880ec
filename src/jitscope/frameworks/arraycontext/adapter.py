"""Records the builds of lazy array programs."""

from __future__ import annotations

from importlib import metadata
from types import ModuleType

from jitscope.recorder import adapters


class Adapter(adapters.Adapter):
    @staticmethod
    def version(module: ModuleType) -> str:
        try:
            return metadata.version("arraycontext")
        except metadata.PackageNotFoundError:
            return "unknown"

    def install(self) -> None:
        """Loopy's adapter records the kernels."""
