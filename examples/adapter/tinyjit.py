"""A tiny JIT compiler, for the worked adapter in CONTRIBUTING.md. It knows nothing of jitscope.

It turns a C expression into a function, once for each combination of argument types that it is called with.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

__version__ = "1.0"

C_TYPES = {int: "long", float: "double"}
CTYPES = {"long": ctypes.c_long, "double": ctypes.c_double}


class Kernel:
    """An expression such as "a * x + y", which is called with its variables as keywords."""

    def __init__(self, name, expression):
        self.name = name
        self.expression = expression
        self._functions = {}

    def __call__(self, **arguments):
        types = {name: C_TYPES[type(value)] for name, value in arguments.items()}
        signature = tuple(types.items())
        if signature not in self._functions:
            self._functions[signature] = self.specialise(types)
        return self._functions[signature](*arguments.values())

    def specialise(self, types):
        source = generate(self.expression, types)
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "kernel.so")
            run_compiler(source, library)
            return load(library, types)


def generate(expression, types):
    parameters = ", ".join(f"{c_type} {name}" for name, c_type in types.items())
    return f"double kernel({parameters}) {{ return {expression}; }}"


def run_compiler(source, library):
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, "-x", "c", "-"], input=source.encode(), check=True)


def load(library, types):
    function = ctypes.CDLL(str(library)).kernel
    function.argtypes = [CTYPES[c_type] for c_type in types.values()]
    function.restype = ctypes.c_double
    return function
