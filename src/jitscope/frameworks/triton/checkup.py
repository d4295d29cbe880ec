"""For `jitscope doctor`."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

COMPILES_ONLY = True


def devices() -> list[str]:
    return []


def _nothing() -> None:
    pass


def run_kernel() -> None:
    triton.compile(ASTSource(triton.jit(_nothing), {}), target=GPUTarget("cuda", 90, 32))
