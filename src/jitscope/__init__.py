"""Shows where a Python program's compile and kernel time goes, and why.

This file runs at the start of every profiled process, so the public names load on first use.
"""

__version__ = "0.1.0"
__all__ = ["JitscopeError", "cached_build", "enable_cache", "kernel_totals", "load", "record", "span"]

_HOMES = {
    "JitscopeError": "model.errors",
    "cached_build": "api.cached_build",
    "enable_cache": "api.caching",
    "kernel_totals": "api.live",
    "load": "api.files",
    "record": "api.live",
    "span": "api.spans",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jitscope.api.cached_build import cached_build
    from jitscope.api.caching import enable_cache
    from jitscope.api.files import load
    from jitscope.api.live import kernel_totals, record
    from jitscope.api.spans import span
    from jitscope.model.errors import JitscopeError
del TYPE_CHECKING


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'jitscope' has no attribute {name!r}")
    value = globals()[name] = getattr(__import__(f"jitscope.{_HOMES[name]}", fromlist=[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
