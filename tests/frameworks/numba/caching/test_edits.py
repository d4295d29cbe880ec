"""Kinds of edit. After each, the cached result is the uncached one, and undoing the edit hits again.

In the sources, `<<a|b>>` is `a` before the edit and `b` after it.
"""

import re
import textwrap
from typing import NamedTuple

import pytest

from numba_jobs import run_jobs


class Edit(NamedTuple):
    body: str  # of `kernel(x)`
    lib: str = ""
    outcome: str = "miss"
    cause: str = ""
    above: str = ""
    decorator: str = "nb.njit"
    call: str = "kernel(3)"
    env: tuple = ()
    alters: bool = True  # the result


def jitted(body, decorator="nb.njit", parameters="x"):
    return f"@{decorator}\ndef f({parameters}):\n    {body}\n"


def overload(body, above="", target="f", parameters="x", how="extending.overload"):
    return f"{above}\ndef f(x): pass\n@{how}({target})\ndef _({parameters}):\n{textwrap.indent(body, '    ')}\n"


CALLS = "return lib.f(x)"
ARRAY = "kernel(np.arange(4.0))"
FACTORY = "def make(k):\n    @nb.njit\n    def f(x):\n        return x * k\n    return f\n"
INTRINSIC = """
@extending.intrinsic
def f(_, x):
    def generate(context, builder, signature, args):
        return builder.%s(args[0], context.get_constant(types.int64, %s))
    return types.int64(types.int64), generate
"""
C_FUNCTION = """
import ctypes
f = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("%s", ctypes.CDLL("libm.so.6")))
"""
CFFI_FUNCTION = """
import cffi
ffi = cffi.FFI()
ffi.cdef("double floor(double); double ceil(double);")
libm = ffi.dlopen("libm.so.6")
f = libm.%s
"""
JITCLASS = """
@nb.experimental.jitclass([("v", nb.%s)])
class C:
    def __init__(self, v):
        self.v = v
    def get(self):
        return self.v + %s
"""
TANGLE = """
class Node:
    size = <<1|2>>
nodes = [Node() for _ in range(12)]
for node in nodes:
    node.others = list(nodes)
"""
OPTIONAL_IMPORT = """
def k():
    try:
        import <<no_such_module|this_one_neither>>
    except ImportError:
        return <<1|2>>
"""
SUBCLASS_HOOK = """
class Wide(types.Type):
    @classmethod
    def __subclasshook__(cls, other):
        return other is types.<<Float|Integer>>
"""
IS_WIDE = "int(isinstance(signature.return_type, Wide))"
REWRITE = """
class Untrackable(types.Type):
    def size(self):
        return os.environ["SIZE"]
@nb.core.rewrites.register_rewrite("after-inference")
class Rewrite(nb.core.rewrites.Rewrite):
    def match(self, func_ir, block, typemap, calltypes):
        return any(isinstance(each, Untrackable) and each.size() for each in typemap.values())
"""
BOX_TYPE = """
class Box:
    pass
class BoxType(types.Type):
    def __init__(self):
        super().__init__("Box")
extending.typeof_impl.register(Box)(lambda *_: BoxType())
"""
BOX = (
    BOX_TYPE
    + """\
extending.register_model(BoxType)(extending.models.OpaqueModel)
extending.unbox(BoxType)(lambda typ, obj, c: extending.NativeValue(obj))
extending.overload_attribute(BoxType, "size")(lambda box: lambda box: <<1|2>>)
"""
)
MODEL = (
    BOX_TYPE
    + """\
@extending.register_model(BoxType)
class Model(extending.models.StructModel):
    def __init__(self, models, kind):
        super().__init__(models, kind, [("size", types.<<int8|uint8>>)])
extending.make_attribute_wrapper(BoxType, "size", "size")
@extending.unbox(BoxType)
def _(kind, obj, c):
    return extending.NativeValue(c.context.get_value_type(kind)([-1]))
"""
)
STRUCT = """
from numba.experimental import structref
@structref.register
class SType(types.StructRef): pass
class S(structref.StructRefProxy): pass
structref.define_proxy(S, SType, ["v"])
"""
LOWERING = """
def f(x): pass
extending.type_callable(f)(lambda context: lambda x: types.int64)
extending.lower_builtin(f, types.Integer)(lambda context, *_: context.get_constant(types.int64, <<1|2>>))
"""
SUBROUTINE = """
def f(x): pass
extending.type_callable(f)(lambda context: lambda x: types.int64)
@extending.lower_builtin(f, types.Integer)
def _(context, builder, signature, args):
    return context.compile_internal(builder, lambda x: %s, signature, args)
"""

EDITS = {
    # The function itself
    "a constant": Edit("return x + <<1|2>>", cause="`the code of case.kernel` changed"),
    "an operator": Edit("return x <<+|*>> 2"),
    "an int to an equal float": Edit("return x * <<1|1.0>>"),
    "the sign of a zero": Edit("return math.copysign(x, <<0.0|-0.0>>)"),
    "an inner function": Edit("return (lambda y: y + <<1|2>>)(x)"),
    "a library function": Edit("return f(x)", above="from math import <<sin|cos>> as f"),
    "an option": Edit("return x / 0", decorator="nb.njit(error_model='<<python|numpy>>')"),
    "locals": Edit("y = 0; y += x / 7; return y", decorator="nb.njit(locals={'y': nb.<<float32|float64>>})"),
    "a return type": Edit("return x / 7", decorator="nb.njit('<<f4|f8>>(i8)')"),
    "an environment variable": Edit(
        "return x[:2][3]", call=ARRAY, env=("NUMBA_BOUNDSCHECK", "0", "1"), cause="BOUNDSCHECK` changed from 0 to 1"
    ),
    # Globals
    "a global": Edit("return x * GAIN", above="GAIN = <<1.0|7.0>>", cause="`case.GAIN` changed from 1.0 to 7.0"),
    "another module's global": Edit(
        "return lib.GAIN", "GAIN = <<1.0|7.0>>", cause="`lib.GAIN` changed from 1.0 to 7.0"
    ),
    "a global set at run time": Edit("return lib.GAIN", "GAIN = 1", call="setattr(lib, 'GAIN', <<1|2>>) or kernel(3)"),
    "a global from the environment": Edit("return G", above="G = int(os.environ['G'])", env=("G", "1", "2")),
    "a module under an alias": Edit("m = lib; return m.GAIN", "GAIN = <<1|2>>"),
    "getattr on a module": Edit("return getattr(lib, 'GAIN')", "GAIN = <<1|2>>"),
    "getattr by a global name": Edit("return getattr(lib, NAME)", "GAIN = <<1|2>>", above="NAME = 'GAIN'"),
    "a caller of a generator": Edit("return next(lib.f(x)) + <<1|2>>", jitted("yield x")),
    "a dataclass's default": Edit(
        CALLS,
        overload(
            "k = C().k[0]\nreturn lambda x: k",
            "import dataclasses as d\n@d.dataclass\nclass C:\n    k: list = d.field(default_factory=lambda: [<<1|2>>])",
        ),
    ),
    "a named tuple's private method": Edit(
        CALLS,
        overload(
            "k = P(1)._k()\nreturn lambda x: k",
            "import typing\nclass P(typing.NamedTuple):\n    a: int\n    def _k(self): return <<1|2>>",
        ),
    ),
    "an enum member's attribute": Edit(
        CALLS,
        overload(
            "k = E.A.k\nreturn lambda x: k",
            "class E(enum.Enum):\n    A = 1\n    def __init__(self, _): self.k = <<1|2>>",
        ),
    ),
    "a structref": Edit("return lib.S(x).v + <<1|2>>", STRUCT),
    "a structref made from Python": Edit("return x.v + <<1|2>>", STRUCT, call="kernel(lib.S(3))"),
    "an unused jitclass": Edit(
        "return x", "@nb.experimental.jitclass\nclass C:\n    def __init__(self): <<1|2>>", "hit", alters=False
    ),
    "an intrinsic that holds an address": Edit(
        CALLS, "A = np.ones(<<1|2>>)" + INTRINSIC % ("add", "A.size + 0 * A.ctypes.data"), "refused", "ctypes"
    ),
    "a module in a module": Edit("return lib.maths.<<pi|e>>", "import math as maths"),
    "a patched library constant": Edit("return math.tau", above="math.tau = <<1.0|2.0>>"),
    "a shadowed builtin": Edit("return abs(-x)", above="<<|abs = nb.njit(lambda x: 0)>>"),
    "an array's contents": Edit("return lib.A[1]", "A = np.array([1, <<2|3>>])"),
    "an array's dtype": Edit("return lib.A[0]", "A = np.array([-1], 'i4').view('<<i4|u4>>')"),
    "an array's shape": Edit("return lib.A.shape", "A = np.zeros(<<(2, 3)|(3, 2)>>)"),
    "a nested tuple": Edit("return lib.T[1][0]", "T = (1, (<<2|3>>, 4))"),
    "a string": Edit("return len(lib.S)", "S = '<<a|ab>>'"),
    "a dtype": Edit("return lib.D(x / 7)", "D = np.<<float32|float64>>"),
    "a Numba type": Edit("return lib.D(x / 7)", "D = nb.<<float32|float64>>"),
    "an enum's value": Edit("return lib.E.A.value", "class E(enum.Enum):\n    A = <<1|2>>"),
    "an enum made by exec": Edit(
        "return lib.E.A.value", "d = {}\nexec('import enum\\nclass E(enum.Enum): A = <<1|2>>', d)\nE = d['E']"
    ),
    "a named tuple's fields": Edit(
        "return lib.P(1, 2).a", "import collections\nP = collections.namedtuple('P', '<<a b|b a>>')"
    ),
    "an exception's class": Edit("raise lib.Error", "Error = <<KeyError|ValueError>>"),
    # Callees
    "a callee in another file": Edit(CALLS, jitted("return x + <<1|2>>"), cause="`the code of lib.f` changed"),
    "the same, with cache=True": Edit(CALLS, jitted("return x + <<1|2>>"), decorator="nb.njit(cache=True)"),
    "a callee's global": Edit(CALLS, "G = <<1|2>>\n" + jitted("return G")),
    "a callee's callee": Edit(CALLS, "g = nb.njit(lambda x: <<1|2>>)\n" + jitted("return g(x)")),
    "a callee's default": Edit(CALLS, jitted("return k", parameters="x, k=<<1|2>>")),
    "a default that a callee takes from the function it wraps": Edit(
        CALLS,
        "import functools\ndef model(x, k=<<2|3>>): pass\n"
        + jitted("return x * k", "nb.njit\n@functools.wraps(model)", "x, k=1"),
    ),
    "a callee that recurses into another signature": Edit(
        "return lib.f(5)", jitted("return <<1|2>> if x < 2 else x * f(x - 1)")
    ),
    "a callee made by exec": Edit(CALLS, "d = {}\nexec('def f(x): return <<1|2>>', d)\nf = nb.njit(d['f'])"),
    "a callee's option": Edit(CALLS, jitted("return x / 0", "nb.njit(error_model='<<python|numpy>>')")),
    "a callee's signature": Edit(CALLS, jitted("return x / 7", "nb.njit('<<f4(f4)|f8(f8)>>')")),
    "an inlined callee": Edit(CALLS, jitted("return <<1|2>>", "nb.njit(inline='always')")),
    "a recursive callee": Edit(CALLS, jitted("return <<1|2>> if x == 0 else x * f(x - 1)")),
    "the same, with a signature": Edit(
        CALLS, jitted("return <<1|2>> if x == 0 else x * f(x - 1)", "nb.njit('i8(i8)')")
    ),
    "a callee's closure": Edit(CALLS, FACTORY + "f = make(<<1|2>>)", cause="`lib.make.f.k` changed from 1 to 2"),
    "two closures of one name, swapped": Edit(
        "return lib.a(x) - lib.b(x)", FACTORY + "a, b = map(make, <<(1, 2)|(2, 1)>>)"
    ),
    "a function as an argument": Edit("return x(3)", jitted("return <<1|2>>"), call="kernel(lib.f)"),
    "a ufunc as a callee": Edit(CALLS, jitted("return x + <<1|2>>", "nb.vectorize(['i8(i8)'])")),
    # Other kinds of kernel
    "parallel": Edit("return (x * lib.G).sum()", "G = <<1|2>>", decorator="nb.njit(parallel=True)", call=ARRAY),
    "vectorize": Edit("return x * lib.G", "G = <<1|2>>", decorator="nb.vectorize(cache=True)", call=ARRAY),
    "guvectorize": Edit(
        "x[0] = lib.G",
        "G = <<1|2>>",
        decorator="nb.guvectorize(['void(f8[:])'], '(n)', cache=True)",
        call="(kernel(a := np.zeros(1)), a)",
    ),
    "cfunc": Edit("return lib.G", "G = <<1|2>>", decorator="nb.cfunc('i8(i8)')", call="kernel.ctypes(3)"),
    # The extension API
    "register_jitable": Edit(CALLS, "G = <<1|2>>\n" + jitted("return np.empty(G).size", "extending.register_jitable")),
    "an overload's implementation": Edit(CALLS, overload("return lambda x: <<1|2>>")),
    "an overload's choice": Edit(
        CALLS, overload("return (lambda x: 1) if FAST else lambda x: 2", "FAST = <<True|False>>")
    ),
    "an overload's helper": Edit(CALLS, overload("k = h()\nreturn lambda x: k", "def h(): return <<1|2>>")),
    "an overload's table": Edit(CALLS, overload("k = T[x.name]\nreturn lambda x: k", "T = {'int64': <<1|2>>}")),
    "an overload's settings object": Edit(
        CALLS, overload("k = c.k + c.j\nreturn lambda x: k", "class C:\n    j = <<1|2>>\nc = C()\nc.k = 1")
    ),
    "an overload of a builtin": Edit("return len(x)", overload("return lambda x: <<1|2>>", target="len")),
    "an overload that did not exist": Edit(
        "return x * 1.5", "<<|extending.overload(operator.mul)(lambda a, b: lambda a, b: 0.0)>>", alters=False
    ),
    "an overload that reads the environment": Edit(
        CALLS,
        overload("k = int(os.environ['G'])\nreturn lambda x: k"),
        cause="changed from 1 to 2",
        env=("G", "1", "2"),
    ),
    "an overload that reads a file": Edit(
        CALLS, overload("k = len(open(__file__).read())\nreturn lambda x: k", "# <<|longer>>")
    ),
    "an overload that keeps count": Edit(
        "return lib.f(x), lib.f(1.0)", overload("T.append(1)\nk = len(T)\nreturn lambda x: k", "T = [<<|0>>]")
    ),
    "an overload that reads what is set on a jitted function": Edit(
        "return lib.f(lib.g)",
        overload("k = x.dispatcher.radius\nreturn lambda x: k", "g = nb.njit(lambda: 0)\ng.radius = <<1|2>>"),
    ),
    "an intrinsic that reads the same": Edit(
        "return lib.f(lib.g)",
        "g = nb.njit(lambda: 0)\ng.radius = <<1|2>>\n@extending.intrinsic\ndef f(_, x):\n    return types.int64(x), "
        "lambda context, builder, sig, args: context.get_constant(types.int64, sig.args[0].dispatcher.radius)",
    ),
    "the order of two overloads": Edit(
        "return math.fsum(x)",
        "one, two = (lambda x: lambda x: 1), (lambda x: lambda x: 2)\n"
        "for each in <<one, two|two, one>>: extending.overload(math.fsum)(each)",
    ),
    "an overload that starts to accept a type": Edit(
        CALLS,
        overload("return (lambda x: 1) if <<False|True>> else None") + "extending.overload(f)(lambda x: lambda x: 2)",
    ),
    "an inlined overload": Edit(CALLS, overload("return lambda x: G", "G = <<1|2>>", "f, inline='always'")),
    "an overload that wants a literal": Edit(
        "return lib.f(7)",
        overload(
            "if not isinstance(x, types.Literal): raise nb.errors.TypingError('no')\n"
            "k = x.literal_value + <<1|2>>\nreturn lambda x: k"
        ),
    ),
    "an overload that takes an inner function": Edit(
        "return lib.f(lambda: 3)", overload("k = G\nreturn lambda x: x() + k", "G = <<1|2>>")
    ),
    "an overload within one of Numba's helpers": Edit(
        "return (x,) == (x,)",
        BOX + "extending.overload(operator.eq)(lambda a, b: (lambda a, b: <<True|False>>) if a == BoxType() else None)",
        call="kernel(lib.Box())",
    ),
    "a lowering that is put straight into the context": Edit(
        "return math.erf(x)",
        "nb.core.registry.cpu_target.target_context.insert_func_defn([(\n"
        "    lambda context, *_: context.get_constant(types.float64, <<1|2>>), math.erf, (types.float64,))])",
        call="kernel(3.0)",
    ),
    "a lowering that is a partial": Edit(
        CALLS,
        "import functools\ndef f(x): pass\nextending.type_callable(f)(lambda context: lambda x: types.int64)\n"
        "def constant(k, context, *_): return context.get_constant(types.int64, k)\n"
        "extending.lower_builtin(f, types.Integer)(functools.partial(constant, <<1|2>>))",
    ),
    "the signature that an overload returns": Edit(
        CALLS,
        overload("t = types.<<float32|float64>>\nreturn t(t), lambda x: x * x", target="f, inline='always'"),
        call="kernel(0.1)",
    ),
    "an attribute wrapper on one of Numba's types": Edit(
        "return x.n", "extending.make_attribute_wrapper(types.Array, '<<nitems|itemsize>>', 'n')", call=ARRAY
    ),
    "a lowering's helper": Edit(CALLS, SUBROUTINE % "x + <<1|2>>"),
    "one of Numba's tables": Edit(
        "return x + 1", "nb.core.utils.BINOPS_TO_OPERATORS['+'] = operator.<<sub|mul>>", cause="Numba's constants"
    ),
    "a method": Edit(
        "return x.twice()",
        overload("return lambda x: <<1|2>>", "", "types.Integer, 'twice'", how="extending.overload_method"),
    ),
    "an intrinsic": Edit(CALLS, INTRINSIC % ("<<add|mul>>", 2)),
    "an intrinsic's global": Edit(CALLS, "G = <<1|2>>" + INTRINSIC % ("add", "G")),
    "a low-level lowering": Edit(CALLS, LOWERING),
    "a patch to Numba": Edit(
        "return x + 77",
        "cls = nb.core.cpu.CPUContext\nusual = cls.get_constant_generic\n"
        "cls.get_constant_generic = lambda c, b, t, v: usual(c, b, t, <<1|2>> if v == 77 else v)",
    ),
    "a type of the user's": Edit("return x.size", BOX, call="kernel(lib.Box())"),
    "a model of the user's": Edit("return x.size", MODEL, call="kernel(lib.Box())"),
    # Edits that change nothing
    "an unused type": Edit("return x", MODEL + "BoxType.where = os.environ", "hit", alters=False),
    "a string that is passed on": Edit(
        "return lib.f('ab') + len('ab')", jitted("return len(x)<<|  # why>>"), "hit", alters=False
    ),
    "a lazy attribute in a dead branch": Edit(
        "return lib.fast if HAVE else x",
        "def __getattr__(name): raise (ImportError if name == 'fast' else AttributeError)<<|  # why>>",
        "hit",
        above="HAVE = False",
        alters=False,
    ),
    "a comment": Edit("return x<<|  # why>>", outcome="hit", alters=False),
    "moved lines": Edit(CALLS, "<<|\n\n>>" + jitted("return x"), "hit", above="<<|\n\n>>", alters=False),
    "an unused global": Edit("return lib.A", "A, B = 1, <<1|2>>", "hit", alters=False),
    "an unused function": Edit(CALLS, jitted("return x") + "g = nb.njit(lambda: <<1|2>>)", "hit", alters=False),
    "an overload of a builtin that is not used": Edit(
        "return x", overload("return lambda x: <<1|2>>", "import random", "len"), "hit", alters=False
    ),
    "an overload's helper that gives the same": Edit(
        CALLS, overload("k = h()\nreturn lambda x: k", "def h(): return <<2|1 + int(1)>>"), "hit", alters=False
    ),
    "an unused overload": Edit("return x", overload("return lambda x: <<1|2>>"), "hit", alters=False),
    "the order of a set": Edit(
        "return x", decorator="nb.njit(fastmath={<<'nsz', 'nnan'|'nnan', 'nsz'>>})", outcome="hit", alters=False
    ),
    "an argument's value": Edit("return x", call="kernel(<<1|2>>)", outcome="hit"),
    # What cannot be tracked
    "an intrinsic that reads the environment": Edit(
        CALLS, INTRINSIC % ("add", "int(os.environ['G'])"), "refused", "os.environ", env=("G", "1", "2")
    ),
    "an intrinsic that keeps count": Edit(
        CALLS, "T = [<<1|2>>]" + INTRINSIC % ("add", "T.append(1) or T[0]"), "refused", "during the build"
    ),
    "an intrinsic that is handed NumPy": Edit(
        CALLS,
        "def size(xp): return xp.fromfile(__file__, 'u1').size  # <<|longer>>" + INTRINSIC % ("add", "size(np)"),
        "refused",
        "fromfile",
    ),
    "a lowering whose shared helper reads a global": Edit(
        CALLS, "G = <<1|2>>" + SUBROUTINE % "x + G", "refused", "reads `G`"
    ),
    "mutual recursion": Edit(
        CALLS, "g = nb.njit(lambda x: f(x - 1))\n" + jitted("return g(x) if x else <<1|2>>"), "refused", "recursive"
    ),
    "object mode": Edit(
        "\n    with nb.objmode(y='i8'):\n        y = lib.G\n    return y", "G = <<1|2>>", "refused", "object-mode"
    ),
    "an intrinsic that reads a large array": Edit(
        CALLS, "A = np.full(10**6, <<1|2>>)" + INTRINSIC % ("add", "int(A[0])"), "refused", "large array"
    ),
    "an intrinsic that reaches a tangle of objects": Edit(
        CALLS, TANGLE + INTRINSIC % ("add", "nodes[0].size"), "refused", "checked quickly"
    ),
    # Addresses, which are bound again
    "a large array's contents": Edit("return lib.A[x]", "A = np.full(10**6, <<1|2>>)", "hit"),
    "a large array's length": Edit("return len(lib.A) + lib.A[x]", "A = np.ones(10**6 + <<0|1>>)"),
    "a strided array's contents": Edit("return lib.A[x] + lib.A[0]", "A = np.full(10, <<1|2>>)[::2]", "hit"),
    "two views that part": Edit(
        "return lib.A[x] + lib.B[x]", "A = np.ones(10**6)\nB = <<A[:]|np.zeros(10**6)>>", "miss"
    ),
    "a ctypes function": Edit("return lib.f(x + 0.5)", C_FUNCTION % "<<floor|ceil>>", "hit"),
    "a cffi function": Edit("return lib.f(x + 0.5)", CFFI_FUNCTION % "<<floor|ceil>>", "hit"),
    "a cfunc": Edit(CALLS, jitted("return x + <<1|2>>", "nb.cfunc('i8(i8)')"), "hit"),
    "a cfunc that calls a C function": Edit(
        "return lib.f(x + 0.5)",
        C_FUNCTION % "<<floor|ceil>>",
        "hit",
        decorator="nb.cfunc('f8(f8)')",
        call="kernel.ctypes(3)",
    ),
    "an inner function that is passed on": Edit("return sorted([1, x], key=lambda each: <<each|-each>>)[0]"),
    "the number of threads": Edit(
        "return nb.get_num_threads()", outcome="hit", call="nb.set_num_threads(1) or kernel(3) + <<1|2>>"
    ),
    "a cfunc's signature": Edit("return lib.f(x) / 1", jitted("return x / 2", "nb.cfunc('<<i8|f8>>(i8)')")),
    "a function that is passed on": Edit(
        "return lib.apply(lib.f, x)",
        jitted("return x + <<1|2>>") + "apply = nb.njit(lambda g, x: g(x), _dbg_optnone=True)",
    ),
    # Jitclasses, stencils, ufuncs and generators
    "a jitclass's method": Edit("return lib.C(x).get()", JITCLASS % ("int64", "<<1|2>>")),
    "a jitclass's field": Edit("return lib.C(x * 100).get()", JITCLASS % ("<<int64|int8>>", "1")),
    "a stencil's kernel": Edit(CALLS, jitted("return x[0] <<+|->> x[1]", "nb.stencil"), call=ARRAY),
    "a stencil's global": Edit(CALLS, "G = <<1|2>>\n" + jitted("return x[0] * G", "nb.stencil") + "G = 0", call=ARRAY),
    "a stencil's option": Edit(
        "return f(x)",
        jitted("return x[1]", "nb.stencil(cval=<<1.0|2.0>>)"),
        above="from lib import f",
        call=ARRAY,
        decorator="nb.njit(parallel=True)",
    ),
    "a stencil that Python calls": Edit(
        "return x[0] + lib.f(x[1])", jitted("return x * <<1|2>>"), decorator="nb.stencil", call=ARRAY
    ),
    "a ufunc without signatures": Edit("return lib.f(x) + 1", jitted("return x * <<1|2>>", "nb.vectorize"), call=ARRAY),
    "a gufunc without signatures": Edit(
        "\n    out = np.empty(1)\n    lib.f(x, out)\n    return out",
        jitted("out[0] = x[<<1|2>>]", "nb.guvectorize('(n)->()')", "x, out"),
        call=ARRAY,
    ),
    "a generator": Edit("yield x + <<1|2>>", call="list(kernel(3))"),
    "the caller of a stored generator": Edit(
        "return sum([each for each in lib.f(x)]) + <<1|2>>", jitted("yield np.ones(x).sum()")
    ),
    # Extensions that are walked
    "a module that an intrinsic imports": Edit(
        CALLS, "K = <<1|2>>\ndef k():\n    import lib\n    return lib.K" + INTRINSIC % ("add", "k()")
    ),
    "an import that fails in an intrinsic": Edit(
        CALLS, OPTIONAL_IMPORT + INTRINSIC % ("add", "k()"), "refused", "imports"
    ),
    "a class's own test for its instances": Edit(CALLS, SUBCLASS_HOOK + INTRINSIC % ("add", IS_WIDE)),
    "a class's virtual subclass": Edit(
        CALLS, "class Wide(types.Type): pass\nWide.register(types.<<Float|Integer>>)" + INTRINSIC % ("add", IS_WIDE)
    ),
    "a rewrite that only tests for a class": Edit("return x + <<1|2>>", REWRITE),
    # The history of the process
    "a global that changes after a callee is compiled": Edit(
        CALLS, "G = <<1|2>>\n" + jitted("return G"), call="(lib.f(3), setattr(lib, 'G', 9), kernel(3))"
    ),
    "a fastmath function that compiles a shared helper first": Edit(
        "return x / x",
        jitted("return x / x", "nb.njit(fastmath=True)"),
        cause="a helper that is shared",
        call="(<<lib.f(1.1 + 0.3j)|0>>, kernel(1.1 + 0.3j))[1]",
    ),
    "a setting that changes after a helper is compiled": Edit(
        "return np.median(x)",
        jitted("return np.median(x)"),
        cause="earlier settings",
        call="(<<lib.f(np.ones(2))|0>>, setattr(nb.config, 'BOUNDSCHECK', 1), kernel(np.ones(2)))[2]",
        alters=False,
    ),
    "an option of LLVM's": Edit(
        "\n    s = np.float32(0)\n    for i in range(len(x)): s += x[i]\n    return s",
        above="import llvmlite.binding\nllvmlite.binding.set_option('', '--force-vector-width=<<1|8>>')",
        cause="LLVM's options",
        decorator="nb.njit(fastmath=True)",
        call="kernel(np.random.default_rng(0).random(100001, dtype='f4'))",
    ),
    "a global that changes after a hit": Edit(
        CALLS, "G = 1\n" + jitted("return G"), "hit", call="(kernel(3), <<0|setattr(lib, 'G', 9) or lib.f(3)>>)"
    ),
}


def job(cache, edit, side):
    def pick(text):
        return re.sub(r"<<(.*?)\|(.*?)>>(?!>)", lambda match: match[side + 1], text, flags=re.DOTALL)

    case = (
        f"import lib\n{edit.above}\n@{edit.decorator}\ndef kernel(x):\n    {edit.body}\ndef run(): return {edit.call}\n"
    )
    return cache, {"case": pick(case), "lib": pick(edit.lib)}, {edit.env[0]: edit.env[side + 1]} if edit.env else {}


@pytest.fixture(scope="module")
def outcomes(shared):
    steps = [(True, 0), (True, 1), (False, 1), (True, 0)]
    jobs = [job(cached and str(n), edit, side) for n, edit in enumerate(EDITS.values()) for cached, side in steps]
    results = run_jobs(shared, jobs)
    return {name: results[4 * n : 4 * n + 4] for n, name in enumerate(EDITS)}


@pytest.mark.parametrize("name", EDITS)
def test_edit(outcomes, name):
    edit, (original, edited, uncached, undone) = EDITS[name], outcomes[name]
    assert [each["warnings"] for each in outcomes[name]] == [[]] * 4
    assert (edited["result"], undone["result"]) == (uncached["result"], original["result"])
    assert "TypingError" not in original["result"] + edited["result"]
    assert (edited["result"] != original["result"]) == edit.alters
    expected = ["refused"] * 3 if edit.outcome == "refused" else ["miss", edit.outcome, "hit"]
    assert [each["cache"] for each in (original, edited, undone)] == expected, (original["cause"], undone["cause"])
    assert edit.cause in (edited["cause"] or "")
