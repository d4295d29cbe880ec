"""The built-in suites. Each is an ordinary benchmark file."""

SUITES = {name: f"{__name__}.{name}" for name in ("stream", "stencils", "inplace")}
