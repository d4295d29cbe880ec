"""A hit leaves the process as the compile would. Each program prints the same plain, on a miss and on a hit."""

import sys
import textwrap

import pytest

from support import only, with_id

HEADER = "import warnings\nimport numba as nb\nimport numpy as np\n"

PROGRAMS = {
    "the thread pool": """
        @nb.njit
        def kernel(partial):
            partial[nb.get_thread_id()] = 1
            return partial.sum()
        print(kernel(np.zeros(1024)), nb.threading_layer())
    """,
    "printing in a parallel loop, and its diagnostics": """
        @nb.njit(parallel=True)
        def kernel(a):
            for i in nb.prange(len(a)):
                if a[i] < 0:
                    print("negative at", i)
        kernel(np.array([1.0, -1, 1, 1]))
        print(len(kernel.get_metadata(kernel.signatures[0])["parfor_diagnostics"].initial_parfors))
        import contextlib, io
        with contextlib.redirect_stdout(io.StringIO()) as text:
            kernel.parallel_diagnostics()
        print("for i in nb.prange(len(a)):---" in text.getvalue())
    """,
    "a jitted function within a type": """
        from numba.typed import List
        step = nb.njit(lambda x: x + 1)
        @nb.njit
        def kernel(function, x):
            tasks = List()
            tasks.append((function, x))
            return tasks
        tasks = kernel(step, 1)
        tasks.append((step, 2))
        print(len(tasks), tasks._dtype[0].dispatcher is step)
    """,
    "inspection, after a global has changed": """
        import io, re
        G = 1.5
        @nb.njit
        def kernel(x):
            return x * G
        kernel(2)
        G = "text"
        signature, text = kernel.signatures[0], io.StringIO()
        kernel.inspect_types(text)
        print(re.findall(r"global\\(G.*", text.getvalue()), "1.5" in kernel.inspect_llvm(signature))
        print("mul" in kernel.inspect_asm(signature), kernel.overloads[signature].type_annotation.typemap["x"])
        print(kernel.overloads[signature].fndesc.typemap["x"])
    """,
    "warnings, once each": """
        callee = nb.njit(lambda x: x + 1, parallel=True)
        @nb.njit
        def kernel(a):
            return callee(np.dot(a[::2], a[::2]))
        with warnings.catch_warnings(record=True) as shown:
            warnings.simplefilter("always")
            kernel(np.ones(4))
        print(sorted((each.category.__name__, "contiguous" in str(each.message)) for each in shown))
    """,
    "the versions of callees, and the runs of an overload": """
        callee = nb.njit(lambda x: x)
        def chosen(x): pass
        @nb.extending.overload(chosen)
        def _(x):
            print("asked about", x)
            return lambda x: callee(x)
        @nb.njit
        def kernel(x):
            return chosen(x) + callee(1.0)
        print(kernel(1), callee.signatures)
    """,
    "a shared helper, as a later compile gets it": """
        import os
        @nb.njit(fastmath=True)
        def kernel(z):
            return z / z
        NEW = os.getpid()
        print(kernel(1.1 + 0.3j), nb.njit(lambda z: z / z if NEW else 0j)(1.1 + 0.3j))
    """,
    "a helper from before a change of settings": """
        import os
        @nb.njit
        def kernel(a, shift):
            return np.roll(a, shift)
        kernel(np.ones(2), 1)
        nb.config.BOUNDSCHECK = 1
        NEW = os.getpid()
        later = nb.njit(lambda a, shift: np.roll(a, shift) if NEW else a)
        later(np.ones(2), 1)
        print("IndexError" in later.inspect_llvm(later.signatures[0]))
    """,
    "a helper from before a change of a value": """
        import sys
        lib = sys.modules["lib"] = type(sys)("lib")
        lib.G = 1
        @nb.njit
        def kernel():
            return getattr(lib, "G")
        first = kernel()
        lib.G = 2
        print(first, nb.njit(lambda: getattr(lib, "G") + 0)())
    """,
    "the exceptions of twins": """
        def make():
            class Error(Exception): pass
            @nb.njit
            def check():
                raise Error
            @nb.njit
            def kernel():
                check()
            return kernel, Error
        for kernel, Error in (make(), make()):
            try:
                kernel()
            except Error:
                print("caught")
    """,
    "two gufuncs with one kernel": """
        def kernel(a, out):
            out[:] = a.sum()
        for layout in ("(n)->(n)", "(n)->()"):
            print(nb.guvectorize(["void(f8[:], f8[:])"], layout)(kernel)(np.ones((2, 3))))
    """,
    "a new version that recurses into a loaded one": """
        import os
        @nb.njit
        def kernel(n):
            return 1 if n < 2 else n * kernel(n - 1)
        ONCE = os.getpid()
        print(nb.njit(lambda: kernel(ONCE) if ONCE < 0 else kernel(5))(), kernel(4))
    """,
    "jitclasses within each other and in a list": """
        from numba.experimental import jitclass
        from numba.typed import List
        link = nb.deferred_type()
        @jitclass([("value", nb.int64), ("next", nb.optional(link))])
        class Node:
            def __init__(self, value, next):
                self.value, self.next = value, next
            @property
            def doubled(self):
                return 2 * self.value
            def __len__(self):
                return self.value
        link.define(Node.class_type.instance_type)
        @jitclass
        class Point:
            x: int
            def __init__(self, x):
                self.x = x
        @nb.njit
        def kernel(head):
            return Node(len(head) + 1, head), List([Point(head.doubled)])
        node, points = kernel(Node(1, None))
        points.append(Point(7))
        print(node.doubled, node.next.value, isinstance(node, Node), [each.x for each in points])
        print(nb.typeof(points).item_type is Point.class_type.instance_type, len(kernel.signatures))
    """,
    "an inner function that is returned": """
        @nb.njit
        def make():
            return lambda x: x + 1
        @nb.njit
        def kernel(x):
            return list(map(lambda each: each * 2, [x]))
        print(make()(1), kernel(2))
    """,
    "closures that differ only in their pointers": """
        import ctypes
        def make(name):
            function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)((name, ctypes.CDLL("libm.so.6")))
            table = np.full(200_000, float(len(name)))
            @nb.njit(parallel=True)
            def kernel(x):
                total = table[0]
                for i in nb.prange(2):
                    total += function(x) + table[i]
                return total
            return kernel, table
        (first, table), (second, _) = make("floor"), make("ceil")
        print(first(1.5), second(1.5))
        table[0] = 100
        print(first(1.5), nb.njit(lambda: first(1.5) + second(1.5))())
    """,
    "a stencil's neighborhood, and a ufunc's loops": """
        smooth = nb.stencil(lambda a: a[-1] + a[2])
        twice = nb.vectorize(lambda x: 2 * x)
        @nb.njit
        def kernel(a):
            return twice(smooth(a))
        print(kernel(np.arange(5.0)), smooth.neighborhood, twice.types, twice(np.float32(1)).dtype)
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_hit_leaves_what_a_compile_would(sandbox, name):
    sandbox.write(HEADER + textwrap.dedent(PROGRAMS[name]))
    plain = sandbox.call([sys.executable, "app.py"])
    assert plain.returncode == 0, plain.stderr
    miss, hit = sandbox.profile(None, "--cache"), sandbox.profile(None, "--cache")
    assert (miss.stdout, hit.stdout) == (plain.stdout, plain.stdout)
    assert "hit" in [build.cache for build in hit.builds if build.name.endswith("kernel")]


RAISING = """
    import traceback
    import numba as nb
    %s
    class Mine(Exception):
        def __str__(self):
            return "%s"

    @nb.njit
    def callee(x):
        if x < 0:
            raise Mine
        if x > 0:
            raise ValueError("too large", x)

    @nb.njit
    def kernel(x):
        callee(x)

    for x in (-1, 1):
        try:
            kernel(x)
        except (Mine, ValueError) as error:
            print(error, traceback.extract_tb(error.__traceback__)[-1].line)
"""


def test_an_exception_has_todays_class_and_todays_line(sandbox):
    sandbox.profile(RAISING % ("", "old"), "--cache")
    moved = sandbox.profile(RAISING % ("\n\n\n", "new"), "--cache")
    assert only(moved.builds, "kernel").cache == "hit"
    assert moved.stdout == "new raise Mine\n('too large', 1) raise ValueError(\"too large\", x)\n"


FUNCTIONS_AS_VALUES = """
    import warnings
    import numba as nb
    warnings.simplefilter("ignore")
    first, second = STEPS = nb.njit(%s)(lambda x: x + 1), nb.njit(%s)(lambda x: x * %s)

    @nb.njit
    def kernel(x):
        %s

    print(kernel(3))
"""


@pytest.mark.parametrize(
    ("signature", "body"), [("'i8(i8)'", "return STEPS[x - 2](x + 1)"), ("", "return (second if x else first)(x + 1)")]
)
def test_functions_as_values_are_todays_functions(sandbox, signature, body):
    source = FUNCTIONS_AS_VALUES % (signature, signature, "%s", body)
    runs = [sandbox.profile(source % factor, "--cache") for factor in (2, 2, 10)]
    assert [each.stdout for each in runs] == ["8\n", "8\n", "40\n"]
    assert only(runs[1].builds, "kernel").cache == "hit"


def test_code_that_is_compiled_after_a_reload_raises_the_new_class(sandbox):
    sandbox.write("import numba\nclass Error(Exception): pass\n@numba.njit\ndef check():\n    raise Error", "lib.py")
    source = """
        import importlib, lib
        for _ in range(2):
            try:
                importlib.reload(lib).check()
            except lib.Error:
                print("caught")
    """
    assert [sandbox.profile(source, "--cache").stdout for _ in range(2)] == ["caught\ncaught\n"] * 2


def test_a_helpers_warning_goes_to_whichever_caller_comes_first(sandbox):
    source = """
        import numba as nb, numpy as np
        first = nb.njit(lambda a: np.dot(a[::2], a[::2]))
        second = nb.njit(lambda a: np.dot(a[::2], a[::2]) + 1)
        for each in %s:
            each(np.ones(4))
    """
    runs = [sandbox.profile(source % each, "--cache") for each in ("first, second", "second, first", "[second]")]
    assert [run.stderr.count("NumbaPerformanceWarning") for run in runs] == [1, 1, 1]
    assert [build.cache for run in runs[1:] for build in run.builds] == ["hit"] * 3


def test_a_change_that_a_skipped_helper_would_not_have_seen_is_warned_of(sandbox):
    sandbox.write("""
        import numba as nb
        nb.njit(lambda x: hasattr(x, "late"))(1)
        nb.extending.overload_attribute(nb.types.Integer, "late")(lambda x: lambda x: 1)
        print(nb.njit(lambda x: hasattr(x, "late") + 0)(1))
    """)
    runs = [sandbox.profile(None, "--cache") for _ in range(3)]
    assert [bool(with_id(run.warnings, "cache-changed-late")) for run in runs] == [False, True, False]
    assert runs[2].stdout == runs[0].stdout

    assert sandbox.cli("cache", "export", "layer").returncode == 0
    layered = {"JITSCOPE_CACHE_LAYERS": "layer", "JITSCOPE_CACHE_DIR": "other"}
    warned, exact = (sandbox.profile(None, "--cache", **layered) for _ in range(2))
    assert [bool(with_id(run.warnings, "cache-changed-late")) for run in (warned, exact)] == [True, False]
    assert exact.stdout == runs[0].stdout


def test_only_a_build_that_compiled_nothing_is_a_hit(sandbox):
    sandbox.write("""
        import numba as nb, numpy as np

        @nb.stencil
        def smooth(a):
            return (a[-1] + a[1]) / 2

        @nb.vectorize(["f8(f8)"], target="parallel")
        def twice(x):
            return 2 * x

        @nb.guvectorize(["void(f8[:], f8[:])"], "(n)->()")
        def total(a, out):
            out[0] = a.sum()

        print(total(twice(smooth(np.arange(5.0)))))
    """)
    sandbox.profile(None, "--cache")
    again = sandbox.profile(None, "--cache")
    assert again.stdout == "12.0\n"
    assert {build.name for build in again.builds if build.cache == "hit"} == {"smooth", "twice", "total"}
    assert [build.name for build in again.builds if build.stages["compile"]] == []

    for entry in sandbox.folder.rglob("*.entry"):
        if b"the loop around total" in entry.read_bytes():
            entry.unlink()
    assert only(sandbox.profile(None, "--cache").builds, "total").cause == "only a part of it was in the cache"


def test_a_callee_that_is_edited_to_call_its_caller_back_compiles_as_usual(sandbox):
    source = """
        import numba as nb

        @nb.njit
        def kernel(n):
            return 0 if n == 0 else callee(n)

        @nb.njit
        def callee(n):
            return %s

        print(kernel(3))
    """
    assert sandbox.profile(source % "n", "--cache").stdout == "3\n"
    assert sandbox.profile(source % "n + kernel(n - 1)", "--cache").stdout == "6\n"


def test_an_error_at_the_end_of_a_long_chain_of_calls_is_met_only_a_few_times(sandbox):
    source = """
        import numba as nb

        def leaf(): pass
        attempts = []

        @nb.extending.overload(leaf)
        def _():
            attempts.append(1)
            return %s

        def caller_of(callee):
            return nb.njit(lambda: callee())

        chain = leaf
        for _ in range(8):  # each is a variant of one function, so each look-up has eight entries to try
            chain = caller_of(chain)
        try:
            chain()
        except ZeroDivisionError:
            print(len(attempts))
    """
    sandbox.profile(source % "lambda: 1", "--cache")
    assert int(sandbox.profile(source % "1 / 0", "--cache").stdout) <= 9


def test_a_symbol_of_the_programs_is_linked_afresh(sandbox):
    source = """
        import ctypes
        import llvmlite.binding, numba as nb

        llvmlite.binding.add_symbol("mine", ctypes.cast(ctypes.CDLL("libm.so.6").%s, ctypes.c_void_p).value)
        mine = nb.types.ExternalFunction("mine", nb.float64(nb.float64))
        print(nb.njit(lambda x: mine(x))(0.0))
    """
    runs = [sandbox.profile(source % name, "--cache") for name in ("cos", "sin")]
    assert [(each.stdout, each.builds[0].cache) for each in runs] == [("1.0\n", "miss"), ("0.0\n", "hit")]
