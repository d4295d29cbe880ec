"""Records the builds of lazy array programs. Loopy's and PyOpenCL's adapters add their steps to them."""

from __future__ import annotations

from importlib import metadata
from types import ModuleType
from typing import TYPE_CHECKING

from jitscope.frameworks.arraycontext import transforms
from jitscope.frameworks.arraycontext.freezes import Freezes
from jitscope.frameworks.arraycontext.functions import Functions
from jitscope.frameworks.arraycontext.steps import FIRST_LAUNCH, is_building
from jitscope.recorder import adapters

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish


class Adapter(adapters.Adapter):
    @staticmethod
    def version(module: ModuleType) -> str:
        try:
            return metadata.version("arraycontext")
        except metadata.PackageNotFoundError:
            return "unknown"

    def install(self) -> None:
        Functions(self.hooks, self.builds)
        freezes = Freezes(self.hooks, self.builds)
        transforms.Transforms(self.hooks, self.builds, self.session.passes, freezes.begin_build)
        wrap = self.hooks.wrap
        wrap("pytato.target.loopy:BoundPyOpenCLExecutable.__call__", "the time of first launches", self._launch)
        wrap("pytato.distributed.execute:execute_distributed_partition", "true times under MPI", self._run_parts)

    def _launch(self, *_: object, **__: object) -> Finish | None:
        return self.builds.step(*FIRST_LAUNCH) if is_building(self.builds) else None

    def _run_parts(self, *_: object, **__: object) -> Finish | None:
        """Between the first launches of a function's parts, a rank waits for kernels and for other ranks."""
        return self.builds.wait() if is_building(self.builds) else None
