"""The fix that goes with each finding, by framework."""

from __future__ import annotations

from jitscope.model.vocabulary import ARGUMENTS, DECLARED, LAUNCH_SHAPE, OPTIONS, REDEFINED, SOURCE

# By the reason for the rebuilds, unless the framework has advice of its own below.
_REBUILT = {
    ARGUMENTS: "Pass the same types on every call.",
    REDEFINED: "Build it once, and keep the result.",
    DECLARED: "Each is compiled whether or not it is used: drop those that you do not need, or cache them.",
    OPTIONS: "Keep to one set of options.",
    SOURCE: "If only values differ, pass them as arguments; if these are different kernels, name them apart.",
    LAUNCH_SHAPE: "Launch it with one fixed local size.",
}
_REBUILT_IN = {
    "numba": {
        ARGUMENTS: "Pass the same types each time (np.ascontiguousarray, astype, float), or declare a signature.",
        REDEFINED: "Define it once, at module level, and pass what varies as arguments.",
    },
    "loopy": {REDEFINED: "Call `kernel.executor(context)` once, and reuse the executor."},
    "pyopencl": {REDEFINED: "Keep the Program, or the ElementwiseKernel that holds it, and reuse it."},
    "dace": {
        ARGUMENTS: "Annotate array arguments with symbolic shapes (dace.symbol), and pass what varies as arguments.",
        REDEFINED: "Keep the program or its object, or the result of `sdfg.compile()`, and call that.",
    },
    "gt4py": {
        REDEFINED: "Build the stencil once, and keep it.",
        SOURCE: "Pass values that vary as scalar parameters, instead of as externals or globals.",
    },
    "jax": {
        ARGUMENTS: "Pad arrays to a few fixed shapes, keep dtypes and trees the same, and make static only what "
        "rarely changes.",
        REDEFINED: "Call jax.jit once, on a function defined once, and keep the result.",
        SOURCE: "Define and jit it once, and pass what varies as arguments.",
    },
    "torch": {
        ARGUMENTS: "Pass numbers that vary as tensors, mark sizes that vary with torch._dynamo.mark_dynamic, and "
        "keep the rest the same."
    },
    "triton": {ARGUMENTS: "Make constexpr only what rarely changes, and list integers that vary in do_not_specialize."},
    "cupy": {REDEFINED: "Keep the kernel object, and reuse it."},
    "user": {REDEFINED: "If it works on the same input each time, keep its result."},
}
_STENCIL = "Call the stencil from inside an @njit function, which compiles it once."

_UNSTABLE_KEY = {
    "numba": "Refer to that function as a global, instead of through a closure or an argument.",
    "loopy": "Set PYTHONHASHSEED to a fixed value: the order of a set has found its way into the key.",
}

_SWITCH_CACHE_ON = {
    "numba": "Run with `jitscope run --cache`. (Numba's cache=True misses edits to globals and to other files.)",
    "loopy": "Unset LOOPY_NO_CACHE and CG_NO_CACHE, and do not call set_caching_enabled(False).",
    "dace": "Run with `jitscope run --cache`. (DaCe's compiler.use_cache loads old code after an edit.)",
    "gt4py": "Remove rebuild=True.",
    "pyopencl": "Unset POCL_KERNEL_CACHE and PYOPENCL_NO_CACHE.",
    "jax": "Set JAX_COMPILATION_CACHE_DIR, and JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0 to keep quick ones too.",
    "torch": "Unset TORCHINDUCTOR_FORCE_DISABLE_CACHES, and leave TORCHINDUCTOR_FX_GRAPH_CACHE on.",
    "triton": "Unset TRITON_ALWAYS_COMPILE.",
    "cupy": "Unset CUPY_CACHE_IN_MEMORY.",
    "numba-cuda": "Pass cache=True to cuda.jit. (It misses edits to globals and to other files.)",
}

# What a framework does on every run, even when its cache hits.
UNCACHED_STAGES = {"jax": ("parse", "codegen", "load"), "torch": ("parse",)}

FOR_TUNING = "Pass cache_results=True, try fewer configurations, or put a rounded size in the key."
FOR_THRESHOLD = (
    "Each compiled in less than its threshold, one second by default. Set JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0."
)


def for_every_rank(framework: str) -> str:
    if framework in ("numba", "dace", "gt4py"):
        return "Run with `jitscope run --cache` and a shared JITSCOPE_CACHE_DIR: one rank builds, and the others wait."
    return "Put the framework's cache on a shared file system, and fill it with a short run on one rank first."


def for_eager(framework: str, reason: str | None) -> str:
    if framework != "jax":
        return "Keep the same dtypes and layouts, and keep CuPy's cache folder between runs."
    if reason == REDEFINED:
        return "Define the body once, or put the whole loop inside one jitted function."
    if reason == ARGUMENTS:
        return "Keep shapes the same, by padding or masking, or do this part in NumPy."
    return "Put them inside a jitted function, or prepare the data with NumPy."


def for_rebuilds(framework: str, name: str, reason: str | None, cause: str) -> str:
    if name.startswith("numba.typed."):
        return "Each item type compiles the container's methods again. Fill containers inside a cached function."
    if cause.startswith("a stencil"):
        return _STENCIL
    fixes = _REBUILT | _REBUILT_IN.get(framework, {})
    return fixes.get(reason or "", fixes[REDEFINED])


def for_unstable_key(framework: str) -> str:
    return _UNSTABLE_KEY.get(framework, "Keep what differs between runs out of the code.")


def for_no_cache(framework: str, refused: bool, by_us: bool = False) -> str:
    if by_us:
        return "Pass what cannot be tracked as an argument, or work it out before the build."
    if refused and framework in ("jax", "torch"):
        return "Take that part out of the function, if it is only there for debugging."
    if refused:
        return "Pass such values as arguments, or move the part that needs them into a function of its own."
    return _SWITCH_CACHE_ON.get(framework, "Switch the framework's cache on.")
