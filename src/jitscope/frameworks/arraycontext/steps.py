"""The steps of a lazy program's build, each a stage and a name. Those after the transforms are Loopy's."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitscope.recorder.builds import Builds

FRAMEWORK = "arraycontext"

TRACING = ("parse", "tracing")
PREPARING = ("optimize", "preparing the DAG")  # which under MPI includes its partition
DAG_TRANSFORMS = ("optimize", "DAG transforms")
LOOPY_TRANSFORMS = ("optimize", "Loopy transforms")
FIRST_LAUNCH = ("load", "first launch")


def is_building(builds: Builds) -> bool:
    """Whether this thread is in the build of a lazy program."""
    current = builds.current
    return current is not None and current.framework == FRAMEWORK
