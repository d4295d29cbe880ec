"""The public functions. `jitscope/__init__.py` hands them on."""

from jitscope.api.files import load
from jitscope.api.live import kernel_totals, record
from jitscope.model.errors import JitscopeError

__all__ = ["JitscopeError", "kernel_totals", "load", "record"]
