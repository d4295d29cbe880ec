"""Small programs that recompile by accident, each with the words that its last build's cause must hold."""

import textwrap

# Lets Triton's launch path compile for sm_90 on a machine without a GPU.
TRITON_STUB = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import MockTensor

class Driver:
    def get_current_device(self): return 0
    def get_current_stream(self, device): return 0
    def get_current_target(self): return GPUTarget("cuda", 90, 32)

triton.runtime.driver.set_active(Driver())
f32 = MockTensor(tl.float32)
"""

JAX = (
    "import dataclasses, functools, typing, jax, jax.numpy as jnp, numpy as np\nx = np.ones(3, 'f4')",
    {
        "a growing batch": (
            "f = jax.jit(lambda w, batch: w + batch.sum()); f(x, np.ones((4, 2))); f(x, np.ones((5, 2)))",
            "argument `batch`: shape (4, 2) became (5, 2)",
        ),
        "another dtype": (
            "f = jax.jit(lambda a: a * 2); f(x); f(x.astype('i4'))",
            "argument `a`: dtype float32 became int32",
        ),
        "a Python number, then an array": (
            "f = jax.jit(lambda t: t + 1); f(0.0); f(np.float32(1))",
            "argument `t`: a weak type (a Python number) became a strong type",
        ),
        "a static step number": (
            "f = jax.jit(lambda a, step: a * step, static_argnums=1); f(x, 1); f(x, 2)",
            "static argument `step`: 1 became 2",
        ),
        "a field of a static configuration": (
            """
            Config = dataclasses.make_dataclass("Config", ["depth", "rate"], frozen=True)
            f = jax.jit(lambda a, config: a * config.rate, static_argnames="config")
            f(x, config=Config(3, 0.1)); f(x, config=Config(3, 0.2))
            """,
            "static argument `config.rate`: 0.1 became 0.2",
        ),
        "a static object without __eq__": (
            """
            class Grid: pass
            f = jax.jit(lambda grid, a: a + 3, static_argnums=0); f(Grid(), x); f(Grid(), x)
            """,
            "static argument `grid`: a Grid is a new object, and compares by identity",
        ),
        "a state that gains a key": (
            "f = jax.jit(lambda s: s['in']['u'] + 4); f({'in': {'u': x}}); f({'in': {'u': x, 'v': x}})",
            "argument `s['in']`: its tree structure changed: it gained the key 'v'",
        ),
        "a field that starts as None": (
            """
            class State(typing.NamedTuple): u: object; last: object
            f = jax.jit(lambda s: s.u + 5); f(State(x, None)); f(State(x, x))
            """,
            "argument `s.last`: its tree structure changed: None became an array",
        ),
        "one leaf of many": (
            "f = jax.jit(lambda a, p: p['b'][0] + 6); f(x, {'a': x, 'b': [x, x]}); f(x, {'a': x, 'b': [x, x[:2]]})",
            "argument `p['b'][1]`: shape (3,) became (2,)",
        ),
        "the same array, now committed": (
            "f = jax.jit(lambda a: a + 7); f(x); f(jax.device_put(x, jax.devices()[0]))",
            "argument `a`: its placement was uncommitted, and is committed to ",
        ),
        "jit in a loop": (
            "for _ in range(2): jax.jit(lambda a: a + 8)(x)",
            "it is a new function object",
        ),
        "a partial in a loop": (
            """
            def step(a, dt): return a * dt
            for dt in (0.5, 0.25): jax.jit(functools.partial(step, dt=dt))(x)
            """,
            "it is a new function object, in which `dt` changed from 0.5 to 0.25",
        ),
        "a setting": (
            """
            f = jax.jit(lambda a: a @ a); f(x)
            with jax.default_matmul_precision("highest"): f(x)
            """,
            "`jax_default_matmul_precision` changed from None to 'highest'",
        ),
        "the gradient of a jitted function": (
            "f = jax.grad(jax.jit(lambda w: (w * w).sum())); f(x); f(x[:2])",
            "argument `w`: shape (3,) became (2,)",
        ),
        "by position, then by keyword": (
            "f = jax.jit(lambda a, b: a - b); f(x, x); f(x, b=x)",
            "argument `b` is now passed by keyword",
        ),
        "donation": (
            "def g(a): return a + 10\njax.jit(g)(x); jax.jit(g, donate_argnums=0)(jnp.asarray(x))",
            "argument `a` is now donated",
        ),
        "another activation": (
            "f = jax.jit(lambda act, a: act(a), static_argnums=0); f(jnp.tanh, x); f(jnp.sin, x)",
            "static argument `act`: function tanh became function sin",
        ),
        "the end of a long static tuple": (
            "f = jax.jit(lambda t, a: a + t[-1], static_argnums=0); f((0,) * 40, x); f((0,) * 39 + (1,), x)",
            "static argument `t` has another value",
        ),
        "a scan outside jit": (
            "for _ in range(2): jax.lax.scan(lambda c, _: (c + 9, None), x, None, length=2)",
            "`scan` was given a new function object",
        ),
    },
)

TORCH = (
    "import functools, torch\njit = functools.partial(torch.compile, backend='eager')\nx = torch.ones(3)",
    {
        "another size": (
            "f = jit(lambda a: a + 1); f(x); f(torch.ones(4))",
            "argument `a`: size 3 became 4 on axis 0",
        ),
        "a batch of one": (
            "f = jit(lambda a: a + 1, dynamic=True); f(x); f(torch.ones(1))",
            "argument `a`: its shape (1,) breaks the assumption",
        ),
        "another dtype": (
            "f = jit(lambda a, b: a + b); f(x, x + 1); f(x, x.double())",
            "argument `b`: dtype float32 became float64",
        ),
        "one tensor for both, then two": (
            "f = jit(lambda a, b: a + b); f(x, x); f(x, x + 1)",
            "argument `a` is no longer the same object as argument `b`",
        ),
        "a string": (
            "f = jit(lambda a, mode: a + len(mode)); f(x, 'on'); f(x, 'off')",
            "argument `mode`: 'on' became 'off'",
        ),
        "a list that grows": (
            "f = jit(lambda parts: sum(parts)); f([x, x + 1]); f([x, x + 1, x + 2])",
            "argument `parts`: length 2 became 3",
        ),
        "a dict that grows": (
            "f = jit(lambda d: sum(d.values())); f({'a': x}); f({'a': x, 'b': x + 1})",
            "argument `d`: length 1 became 2",
        ),
        "a global": (
            "MODE = 'a'; f = jit(lambda a: a + len(MODE)); f(x); MODE = 'bc'; f(x)",
            "global `MODE`: 'a' became 'bc'",
        ),
        "a module's flag": (
            """
            class Net(torch.nn.Module):
                def forward(self, a): return a * 2 if self.training else a + 1
            net = Net(); f = jit(net); f(x); net.eval(); f(x)
            """,
            "argument `self.training`: True became False",
        ),
        "no_grad": (
            """
            f = jit(lambda a: a + 1); f(x)
            with torch.no_grad(): f(x)
            """,
            "global state changed: grad_mode",
        ),
        "requires_grad": (
            "f = jit(lambda a: a + 1); f(x); f(torch.ones(3, requires_grad=True))",
            "argument `a`: requires_grad became True",
        ),
    },
)

_KERNEL = """
@triton.jit
def fill(out, n, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 0, mask=tl.arange(0, BLOCK) < n)
"""
TRITON = (
    TRITON_STUB + _KERNEL + "fill.warmup(f32, 3, 16, grid=(1,))",
    {
        "a constexpr": ("fill.warmup(f32, 3, 32, grid=(1,))", "argument `BLOCK`: constexpr 16 became constexpr 32"),
        "a multiple of 16": (
            "fill.warmup(f32, 32, 16, grid=(1,))",
            "argument `n`: i32 (not a multiple of 16) became i32 (a multiple of 16)",
        ),
        "another dtype": (
            "fill.warmup(MockTensor(tl.float16), 3, 16, grid=(1,))",
            "argument `out`: a pointer to fp32 (aligned to 16 bytes) became a pointer to fp16",
        ),
        "more warps": ("fill.warmup(f32, 3, 16, grid=(1,), num_warps=8)", "option `num_warps`: 4 became 8"),
    },
)

NUMBA = (
    "import numba, numpy as np",
    {
        "a transposed array": (
            "f = numba.njit(lambda a: a[0, 0]); f(np.ones((2, 2))); f(np.ones((2, 2)).T)",
            "argument `a`: C order became Fortran order",
        ),
    },
)

PYOPENCL = (
    "import pyopencl as cl\ncontext = cl.create_some_context(False)",
    {
        "a value in the source": (
            "for n in (1, 2): cl.Program(context, 'kernel void k(global int *a) { *a = %d; }' % n).build()",
            "= 2; }`",
        ),
    },
)

CUPY = (
    "import cupy as cp\nx = cp.ones((4, 4), 'f4')",
    {
        "another dtype": (
            "f = cp.ElementwiseKernel('T a', 'float32 b', 'b = a + 1', 'plus'); y = x.astype('f8'); f(x); f(y)",
            "argument `a`: a contiguous 1-dimensional float array became a contiguous 1-dimensional double array",
        ),
        "a value in the source": (
            """
            source = 'extern "C" __global__ void put(float *a) { *a = %d; }'
            for n in (1, 2): cp.RawKernel(source % n, 'put')((1,), (1,), (x,))
            """,
            "= 2; }`",
        ),
    },
)

NUMBA_CUDA = (
    "import numpy as np\nfrom numba import cuda",
    {
        "another dtype": (
            """
            @cuda.jit
            def put(a): a[0] = 1
            for kind in ("f4", "f8"): put[1, 1](cuda.to_device(np.ones(2, kind)))
            """,
            "argument `a`: float32 became float64",
        ),
    },
)


def causes_in(sandbox, table):
    """Runs a table's programs in one process, each from a file of its own. Gives each one's last cause."""
    preamble, programs = table
    for number, (source, _) in enumerate(programs.values()):
        sandbox.write("from common import *\n" + textwrap.dedent(source), f"p{number}.py")
    sandbox.write(preamble, "common.py")
    recording = sandbox.profile(f"""
        import common, jitscope
        for number in range({len(programs)}):
            with jitscope.span("the next program"): pass
            __import__(f"p{{number}}")
    """)
    causes, names, name = {}, iter(programs), None
    for build in recording.builds:
        if build.framework == "user":
            name = next(names)
        else:
            causes[name] = build.cause
    return causes
