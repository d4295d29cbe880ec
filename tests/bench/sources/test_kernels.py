"""`jitscope.Source` in its three languages."""

import re
import subprocess

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import jitscope
from jitscope import Case, JitscopeError, Skip, Source
from jitscope.bench.sources import compilers, renaming, signatures
from jitscope.bench.sources.arguments import check, host_memory
from jitscope.bench.sources.prepare import prepare

SYMBOL = "scale_n8_float64"
C = """#include <stdint.h>
typedef double real;
void scale(real *y, const real *x, double scale, int64_t n) {
#pragma omp parallel for
    for (int64_t i = 0; i < n; i++) y[i] = scale * x[i];
}
"""
OPENCL = """#ifdef NEVER
typedef float real;
#else
typedef double real;
#endif
__kernel void scale(__global real *y, __global const double *x, double scale, int n) {
    if (get_global_id(0) < n) y[get_global_id(0)] = scale * x[get_global_id(0)];
}
"""
CUDA = """using real = double;
__global__ void __launch_bounds__(256) scale(real *y, const real *__restrict__ x, double scale, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = scale * x[threadIdx.x];
}
"""


def arguments():
    return np.zeros(8), np.arange(8.0), 3.0, 8


def readelf(tmp_path, code, flag):
    path = tmp_path / f"kernel{code.binary_suffix}"
    path.write_bytes(code.binary)
    return subprocess.run(["readelf", "-W", flag, path], capture_output=True, text=True, check=True).stdout


def functions(tmp_path, code):
    return {line.split()[-1] for line in readelf(tmp_path, code, "-s").splitlines() if " FUNC " in line}


def compiled(source, args):
    """With a GPU or without."""
    try:
        return prepare(source, args, SYMBOL).code()
    except Skip as skip:
        return skip.code


def test_c_runs_under_its_symbol_with_line_information(tmp_path):
    y, x, *_ = args = arguments()
    launchable = prepare(Source(C, entry="scale"), args, SYMBOL)
    launchable.make_idle()(*args)
    assert not y.any()
    assert launchable.call(*args) is None
    assert (y == 3 * x).all()
    code = launchable.code()
    assert code.text == C.replace("void scale", f"void {SYMBOL}")
    names = functions(tmp_path, code)
    assert SYMBOL in names
    assert "scale" not in names
    assert any(name.startswith("GOMP_parallel") for name in readelf(tmp_path, code, "-s").split())
    assert re.search(rf"{SYMBOL}\.c +5 ", readelf(tmp_path, code, "--debug-dump=decodedline"))


def test_c_passes_each_number_as_declared_and_returns_its_result():
    text = """#include <math.h>
    #include <stdbool.h>
    double f(int a, float b, unsigned long long c, bool d, signed char e, const float m[][2]) {
        return a + b + (c == -1ULL) + d + e + cbrt(m[1][0]) + EXTRA;
    }"""
    args = -7, np.float32(0.5), 2**64 - 1, True, np.int64(-2), np.float32([[0, 0], [27, 0]])
    launchable = prepare(Source(text, "f", flags="-DEXTRA=100"), args, SYMBOL)
    assert launchable.returns
    assert launchable.call(*args) == pytest.approx(96.5)


READ_ONLY = np.frombuffer(bytes(64))


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, np.zeros(8, "f4"), r"args\[0\] is an array of float32.*`real \*y` of scale. Pass an array of float64"),
        (0, np.zeros(8, ">f8"), "Pass an array of float64"),
        (0, np.zeros(16)[::2], "contiguous"),
        (0, READ_ONLY, "read-only"),
        (1, [1.0] * 8, "of type list.*Pass a NumPy array"),
        (1, 4, "Pass a NumPy array"),
        (2, np.ones(1), "Pass a number"),
        (3, 8.0, "Pass an integer"),
        (3, 2**63, "wider type"),
        (4, 1, "takes 4 arguments, but the case has 5"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(position, value, message):
    args = list(arguments())
    args[position : position + 1] = [value]
    parameters = signatures.read(C.replace("int64_t", "long"), "scale").parameters
    with pytest.raises(JitscopeError, match=message):
        check("scale", parameters, args, host_memory, "a NumPy array")


def test_c_is_checked_after_its_headers_and_macros():
    with pytest.raises(JitscopeError, match="Pass an array of float32"):
        prepare(Source(C, entry="scale", flags=["-Ddouble=float"]), arguments(), SYMBOL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void f(void) {\n  oops;\n}", rf"(?s)could not compile.*\n{SYMBOL}\.c:2:.*oops"),
        ("void g(void) {} /* f() */", "no function 'f'. Set entry to one of: g"),
        ("static void f(void) {}", "Remove `static`"),
        ("void absent(void); void f(void) { absent(); }", "undefined reference.*absent"),
        ("struct s { int a, b; }; struct s f(void) { return (struct s){0}; }", "returns `struct s`"),
    ],
)
def test_faults_in_c_are_explained(text, message):
    with pytest.raises(JitscopeError, match=message):
        prepare(Source(text, entry="f"), (), SYMBOL)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"language": "fortran"}, "Choose from c, opencl, cuda"),
        ({"entry": "f()"}, "not a function's name"),
        ({"text": b""}, "as a str"),
        ({"global_size": 4}, "C has no work sizes"),
        ({"language": "cuda", "global_size": 0}, "not a work size"),
        ({"language": "cuda", "global_size": 8, "local_size": (2, 2)}, "as many dimensions"),
        ({"flags": [3]}, "list of strings"),
    ],
)
def test_a_bad_source_is_refused_at_once(changes, message):
    with pytest.raises(JitscopeError, match=message):
        Source(**{"text": "", "entry": "f"} | changes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('void f(int f) { puts("f()"); s.f(); } // f()', 'void g(int f) { puts("f()"); s.f(); } // f()'),
        ("int f(int); int f(int n) { return f(n); }", "int g(int); int g(int n) { return g(n); }"),
        ("void g() {} void f() { g(); }", "void g_helper() {} void g() { g_helper(); }"),
        ("#pragma f(1)\nKERNEL(f) {}", "#pragma f(1)\nKERNEL(g) {}"),
    ],
)
def test_only_the_function_is_renamed(text, expected):
    assert renaming.renamed(text, "f", "g") == expected


@pytest.mark.parametrize(
    ("declaration", "dtype", "pointers", "const"),
    [
        ("long unsigned int n", "u8", 0, False),
        ("unsigned n", "u4", 0, False),
        ("double const *restrict x", "f8", 1, True),
        ("double *const x", "f8", 1, False),
        ("float x[static 4]", "f4", 1, False),
        ("double _Complex *z", "c16", 1, False),
        ("const float4 *v", "f4", 1, True),
        ("row x", "f4", 1, True),
        ("char **names", "i1", 2, False),
        ("struct point *p", None, 1, False),
    ],
)
def test_parameters_are_read(declaration, dtype, pointers, const):
    text = f"typedef float real; typedef const real *row; void f(int); void f({declaration}) {{}}"
    (found,) = signatures.read(text, "f").parameters
    assert (found.dtype and found.dtype.str[1:], found.pointers, found.const) == (dtype, pointers, const)


def test_opencl_runs_under_its_symbol_with_line_information(tmp_path, capfd):
    y, x, *_ = args = arguments()
    launchable = prepare(Source(OPENCL, entry="scale", language="opencl"), args, SYMBOL)
    event = launchable.call(*launchable.args)
    assert (launchable.args[0].get() == 3 * x).all()
    assert not y.any()
    assert event.profile.end > event.profile.start
    assert launchable.device == event.command_queue.device.name.strip()
    if event.command_queue.device.type & cl.device_type.CPU:
        assert f"_pocl_kernel_{SYMBOL}_workgroup" in functions(tmp_path, launchable.code())
        assert re.search(r"\.cl +7 ", readelf(tmp_path, launchable.code(), "--debug-dump=decodedline"))
    assert capfd.readouterr().err == ""


def test_opencl_sees_through_typedefs():
    with pytest.raises(JitscopeError, match=r"`real\* y` of scale. Pass an array of float64"):
        prepare(Source(OPENCL, "scale", "opencl"), (np.zeros(8, "f4"), *arguments()[1:]), SYMBOL)


REVERSE = """__kernel void f(__global int *a, __global int *b, __local int *tile) {
    tile[get_local_id(0)] = b[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    a[get_global_id(0)] = tile[3 - get_local_id(0)];
}"""


def test_opencl_takes_the_users_own_arrays_and_work_sizes():
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    array = cl.array.arange(queue, 8, dtype=np.int32)
    source = Source(REVERSE, "f", "opencl", global_size=4, local_size=4)
    launchable = prepare(source, (array, array.data, cl.LocalMemory(16)), SYMBOL)
    launchable.call(*launchable.args).wait()
    assert list(array.get()) == [3, 2, 1, 0, 4, 5, 6, 7]


def test_aliases_stay_aliases_on_the_device():
    array, tile = np.arange(8, dtype=np.int32), cl.LocalMemory(16)
    source = Source(REVERSE, "f", "opencl", local_size=4)
    first, second, _ = prepare(source, (array, array[:], tile), SYMBOL).args
    assert first is second
    with pytest.raises(JitscopeError, match=r"args\[0\] and args\[1\] overlap"):
        prepare(source, (array, array[4:], tile), SYMBOL)
    with pytest.raises(JitscopeError, match="not a multiple of local_size"):
        prepare(source, (array[:6], array[:6], tile), SYMBOL)


def test_faults_in_opencl_are_explained():
    with pytest.raises(JitscopeError, match=rf"{SYMBOL}\.cl:2:.*oops"):
        prepare(Source("__kernel void f() {\n  oops;\n}", "f", "opencl"), (), SYMBOL)
    with pytest.raises(JitscopeError, match="f is not a kernel"):
        prepare(Source("void f() {} __kernel void g() {}", "f", "opencl"), (), SYMBOL)


def test_cuda_compiles_under_its_symbol_with_line_information(tmp_path):
    code = compiled(Source(CUDA, entry="scale", language="cuda"), arguments())
    assert SYMBOL in code.text
    assert functions(tmp_path, code) == {SYMBOL}
    assert re.search(rf"{SYMBOL}\.cu +3 ", readelf(tmp_path, code, "--debug-dump=decodedline"))


@pytest.mark.parametrize(
    ("text", "args", "message"),
    [
        ("__global__ void f() {\n  oops;\n}", (), rf"{SYMBOL}\.cu\(2\).*oops"),
        ("__global__ void f(size_t n, float *x) {}", (1, np.ones(1)), "Pass an array of float32"),
        ("template <int N> __global__ void f() {}", (), "call any template from there"),
    ],
)
def test_faults_in_cuda_are_found_without_a_gpu(text, args, message):
    with pytest.raises(JitscopeError, match=message):
        prepare(Source(text, "f", "cuda"), args, SYMBOL)


def test_nvcc_is_found_in_its_wheel(tmp_path, monkeypatch):
    nvcc = tmp_path / "nvidia/cu13/bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.symlink_to(compilers.nvcc())
    monkeypatch.setenv("PATH", "")
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert compilers.nvcc() == str(nvcc)


@pytest.mark.parametrize("language", ["c", "cuda"])
def test_a_missing_compiler_skips(language, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(Skip, match=r"compiler.*install"):
        prepare(Source(C, "scale", language), arguments(), SYMBOL)


def test_a_source_is_measured_and_checked():
    def reference(y, x, scale, n):
        y[:] = scale * x

    result = jitscope.measure(Case(Source(C, entry="scale"), arguments(), reference=reference), max_time_s=0.05)
    assert (result.status, result.restored) == ("ok", ["y"])


def test_other_callables_pass_through():
    assert prepare(sorted, ([2, 1],), SYMBOL).call is sorted
    with pytest.raises(JitscopeError, match="of type str"):
        prepare(C, (), SYMBOL)
