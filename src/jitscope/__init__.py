"""Shows where a Python program's compile and kernel time goes, and why.

This file runs at the start of every profiled process, so the public functions load on first use.
"""

__version__ = "0.1.0"
__all__ = ["JitscopeError", "kernel_totals", "load", "record"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jitscope.api import JitscopeError, kernel_totals, load, record
del TYPE_CHECKING


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'jitscope' has no attribute {name!r}")
    from jitscope import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
