"""How a framework that generates programs for another one uses that one's cache, as GT4Py and NDSL use DaCe's.

Frameworks do not import each other. They meet in `Runtime.backends` and `Runtime.rules`, under the backend's name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from jitscope.buildcache.manifest import Manifest
from jitscope.buildcache.walker import Walker

# Explains a framework's own objects to a backend that meets them in a program. It returns the backend's program that
# the object stands for, or the object's token, or None for an object that is not its own.
Rule = Callable[[Any, Walker], Any]


class Backend(Protocol):
    """The cache of a framework that others build upon."""

    def build(
        self,
        program: Any,
        make: Callable[[], Any],
        use: Callable[[Any], Any],
        extras: dict[str, Any],
        refusal: str | None = None,
    ) -> Any:
        """Call `make`, which parses and compiles the program. On a hit, cut it short and give the result to `use`.

        `extras` are whatever else decides the build, by label. With a `refusal`, the build is not cached.
        """

    def run_pipeline(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call a `jitscope.cached_build` function, unless its result is in the cache."""

    def graph_inputs(self, options: dict[str, Any]) -> Manifest:
        """The options, and all of the backend's that decides a graph that a framework makes. May refuse."""

    def codegen_inputs(self, cuda: bool) -> Manifest:
        """The settings behind generated code, for a framework that compiles it itself. May raise `UntrackableError`."""
