"""Leaves generated source unformatted. Formatting can take over half of a build, and no compiler needs it."""

from __future__ import annotations

import functools
from _thread import _local
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

# With the position of the source among the arguments.
_FORMATTERS = {
    "gt4py.eve.codegen:format_source": 1,  # GT4Py 1.1
    "gt4py.eve.formatting:format_python_source": 0,
    "gt4py.eve.formatting:format_cpp_source": 0,
}
_SPEED = "a part of the cache's speed-up"


class _State(_local):
    skipping = False


def install(hooks: Hooks) -> None:
    """Bypass the formatters during a build. Switching off the option `format_source` would change each stencil's id."""
    state = _State()

    def within(skipping: bool) -> Callable[..., Finish]:
        def before(*_: object, **__: object) -> Finish:
            outer, state.skipping = state.skipping, skipping

            def finish(_: object, __: object) -> None:
                state.skipping = outer

            return finish

        return before

    def place(position: int, module: Any, name: str) -> None:
        original = getattr(module, name)

        @functools.wraps(original)
        def formatter(*args: Any, **kwargs: Any) -> Any:
            if state.skipping and len(args) > position:
                return args[position]
            return original(*args, **kwargs)

        setattr(module, name, formatter)

    for point, position in _FORMATTERS.items():
        hooks.at(point, _SPEED, functools.partial(place, position), optional=True)
    hooks.wrap("gt4py.cartesian.stencil_builder:StencilBuilder.build", _SPEED, within(skipping=True))
    # The program can read this text, as `stencil.source`.
    hooks.wrap(
        "gt4py.cartesian.backend.module_generator:BaseModuleGenerator.generate_sources", _SPEED, within(skipping=False)
    )
