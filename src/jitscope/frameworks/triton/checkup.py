"""The test of Triton that `jitscope doctor` runs."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

COMPILES_ONLY = True  # launches are recorded by --cuda, not by the adapter


def devices() -> list[str]:
    return []


def _nothing() -> None:
    pass


def run_kernel() -> None:
    source = ASTSource(triton.jit(_nothing), {})
    triton.compile(source, target=GPUTarget("cuda", 90, 32))  # with a target named, no GPU is needed
