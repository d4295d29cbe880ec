"""A Loopy kernel's source and invoker come from the cache, and never after a change to what they were made from."""

from support import only, steps_of

START = """
    import os, warnings
    import loopy as lp
    import numpy as np
    import pyopencl as cl
    import pyopencl.tools
    from loopy.version import LOOPY_USE_LANGUAGE_VERSION_2018_2

    warnings.simplefilter("ignore")
    queue = cl.CommandQueue(cl.create_some_context(False))

    def show(kernel, **arguments):
        _, (out,) = kernel.executor(queue.context)(queue, **arguments)
        print(out.dtype, out.tolist())
"""

SCALE = """
    kernel = lp.make_kernel("{[i, j]: 0<=i<n and 0<=j<m}", "out[i] = sum(j, 2.5 * x[i, j])", name="scale")
    show(lp.split_iname(kernel, "i", 2, outer_tag="g.0"), x=np.ones((2, 3), "f8"))
"""

# Loopy's own key has neither a symbol mangler nor a preamble generator.
MANGLED = """
    GAIN = 3

    def mangle(kernel, name):
        if name == "gain":
            return lp.types.NumpyType(np.dtype("f8")), "GAIN"

    def preamble(info):
        yield "gain", f"#define GAIN {GAIN}"

    arguments = [lp.GlobalArg("out, x", np.float64, shape=2)]
    kernel = lp.make_kernel(
        "{[i]: 0<=i<2}", "out[i] = gain * x[i]", arguments, name="scale",
        symbol_manglers=[mangle], preamble_generators=[preamble],
    )
    show(kernel, x=np.ones(2))
"""


def build_of(sandbox, body, **env):
    recording = sandbox.profile(START + body, "--cache", **env)
    return only(recording.builds, "scale"), recording


def has_generated_code(build):
    return "device code" in steps_of(build)


def test_a_hit_generates_nothing_and_reports_as_much_as_a_miss(sandbox):
    missed, first = build_of(sandbox, SCALE, PYTHONHASHSEED="1")
    assert (missed.cache, has_generated_code(missed)) == ("miss", True)
    for seed in ("2", "3"):  # which order the parameters of its assumptions
        build, later = build_of(sandbox, SCALE, PYTHONHASHSEED=seed)
        assert not has_generated_code(build)
        assert first.stdout == later.stdout == "float64 [7.5, 7.5]\n"
        kernel, counted = only(later.kernels, "scale"), only(first.kernels, "scale")
        assert (kernel.flops, kernel.bytes, kernel.framework) == (12, counted.bytes, "loopy")


def test_an_edit_misses_with_its_cause(sandbox):
    build_of(sandbox, SCALE)
    edits = [
        ("2.5 *", "3.5 *", "`the statements of scale` changed", "float64 [10.5, 10.5]"),
        ('"f8"', '"f4"', "`the argument types` changed from x: float64 to x: float32", "[7.5, 7.5]"),
    ]
    for old, new, cause, result in edits:
        build, recording = build_of(sandbox, SCALE.replace(old, new))
        assert (build.cache, build.cause) == ("miss", cause)
        assert result in recording.stdout


def test_the_programs_own_code_counts_although_loopys_cache_overlooks_it(sandbox):
    edited = MANGLED.replace("GAIN = 3", "GAIN = 4")
    sandbox.python(START + MANGLED)
    assert sandbox.python(START + edited).stdout == "float64 [3.0, 3.0]\n"

    assert build_of(sandbox, MANGLED)[1].stdout == "float64 [3.0, 3.0]\n"
    build, recording = build_of(sandbox, edited)
    assert (build.cause, recording.stdout) == ("`GAIN` changed from 3 to 4", "float64 [4.0, 4.0]\n")
    build, recording = build_of(sandbox, MANGLED)
    assert (has_generated_code(build), recording.stdout) == (False, "float64 [3.0, 3.0]\n")


def test_all_the_state_of_a_target_of_your_own_counts(sandbox):
    body = MANGLED.replace("{GAIN}", "{info.kernel.target.gain()}")
    body = body.replace("arguments, name", "arguments, target=own, name")
    target = """
    class Target(lp.PyOpenCLTarget):
        def gain(self):
            return self._cached_base + next(iter(self.table.values()))

    own = Target()
    own._cached_base, own.table = 10, dict(a=1, b=2)
    """
    table = [("", "", 11.0), ("= 10", "= 20", 21.0), ("a=1, b=2", "b=2, a=1", 12.0)]
    for old, new, gain in table:
        build, recording = build_of(sandbox, target.replace(old, new) + body)
        assert (build.cache, recording.stdout) == ("miss", f"float64 {[gain, gain]}\n")

    build, _ = build_of(sandbox, target + "own.itself = own" + body)
    assert (build.cache, "holds a Target that refers to itself" in build.cause) == ("refused", True)


def test_what_cannot_be_tracked_is_left_to_loopy(sandbox):
    table = [
        (MANGLED.replace("{GAIN}", "{os.environ.get('GAIN', 3)}"), "os.environ"),
        (MANGLED.replace("show(kernel", "show(lp.set_options(kernel, write_code=True)"), "the option `write_code`"),
    ]
    for body, reason in table:
        build, recording = build_of(sandbox, body)
        assert (build.cache, reason in build.cause) == ("refused", True), build.cause
        assert recording.stdout.endswith("float64 [3.0, 3.0]\n")


def test_kernels_that_loopy_hashes_alike_have_keys_of_their_own(sandbox):
    sandbox.python(
        START
        + """
    import pymbolic.primitives as p
    from jitscope.frameworks.loopy.caching.inputs import kernel_key

    def digest(value=1, dtype="f8", **options):
        store = lp.Assignment(p.Variable("out")[0], value)
        kernel = lp.make_kernel("{:}", [store], [lp.GlobalArg("out", dtype, shape=1)], name="store", **options)
        key = kernel_key(kernel, "store", None)
        return tuple(sorted(key.manifest.items()))

    def table(*values):
        initial = np.array(values)
        return lp.TemporaryVariable("table", initializer=initial, read_only=True, address_space=lp.AddressSpace.GLOBAL)

    def with_table(*values):
        kernel = lp.make_kernel("{:}", "out[0] = table[0]", [table(*values), ...], name="store")
        return tuple(sorted(kernel_key(kernel, "store", None).manifest.items()))

    values = [1, 1.0, True, np.float32(1), np.int32(np.float32(1).view("i4")), np.int64(1), 0.0, -0.0]
    records = [np.dtype([("a", "f4"), ("b", "i4")]), np.dtype([("a", "i4"), ("b", "f4")])]
    keys = [*map(digest, values), *(digest(dtype=each) for each in records), with_table(1, 2), with_table(1, 3)]
    cl.tools.get_or_register_dtype("pair", records[0])
    keys.append(digest(dtype=records[0]))
    assert len(set(keys)) == len(keys)
    assert digest(2.5) == digest(2.5)
    """
    )


def test_a_patch_to_loopy_is_an_input(sandbox):
    patch = """
    from loopy.target.c.codegen.expression import CExpressionToCodeMapper

    CExpressionToCodeMapper.map_literal = lambda self, expr, precedence: expr.s.replace("2.5", "4.5")
    """
    build_of(sandbox, SCALE)
    assert build_of(sandbox, patch + SCALE)[1].stdout == "float64 [13.5, 13.5]\n"


def test_a_sweep_keeps_more_variants_than_a_slot_holds(sandbox):
    sandbox.python(
        START
        + """
    from collections import Counter
    from jitscope.frameworks.loopy.caching.inputs import kernel_key

    kernel = lp.make_kernel("{[i]: 0<=i<n}", "out[i] = x[i]", name="copy")
    swept = (lp.set_options(kernel, build_options=[f"-DN={n}"]) for n in range(300))
    assert max(Counter(kernel_key(each, "copy", None).slot for each in swept).values()) < 64
    """
    )


def test_verify_builds_again_and_agrees(sandbox):
    build_of(sandbox, SCALE, PYTHONHASHSEED="1")
    done = sandbox.cli("cache", "verify", "app.py", PYTHONHASHSEED="2")
    assert (done.returncode, "differently" in done.stdout + done.stderr) == (0, False), done.stderr


def test_a_recording_may_start_after_the_cache_and_end_before_it(sandbox):
    sandbox.python(
        START
        + """
    import jitscope

    jitscope.enable_cache()
    kernel = lp.make_kernel("{[i]: 0<=i<n}", "out[i] = 2 * x[i]", name="scale")
    show(kernel, x=np.ones(4))
    with jitscope.record() as recording:
        show(kernel, x=np.ones(4))
    (build,) = recording.builds
    assert "device code" not in [step.name for step in build.steps]
    assert [each.flops for each in recording.kernels if each.name == "scale"] == [4]
    lp.codegen.generate_code_v2 = None
    show(kernel, x=np.ones(4))
    """
    )
