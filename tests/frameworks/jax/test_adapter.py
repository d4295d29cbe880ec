import pytest

from support import named, only, steps_of, with_id

CPU = {"JAX_PLATFORMS": "cpu"}

PROGRAM = """
    import time, jax, jax.numpy as jnp, numpy as np

    @jax.jit
    def inner(x):
        return jnp.sin(x)

    @jax.jit
    def step(x):
        time.sleep(0.2)
        return inner(x) @ x

    @jax.jit
    def padded(x):
        return x + 1

    def loss(x):
        return (x * x).sum()

    x = np.ones((8, 8), "f4")
    for _ in range(50):
        step(x)
    for n in (1, 2, 3, 4):
        padded(np.ones(n))  # the call
    jax.jit(loss)(x), jax.jit(jax.grad(loss))(x)
    ahead = jax.jit(jax.vmap(loss)).lower(x).compile()
    ahead(x), ahead(x)
    jax.make_jaxpr(inner)(x[0])
    jax.lax.scan(lambda c, _: (inner(c), None), x[0, :3], None, length=2)
    y = jnp.cos(jnp.tanh(x))
    for n in (2, 3, 4):
        y[:n]  # the slice
    try:
        step("text")
    except TypeError:
        pass
"""


@pytest.fixture(scope="module")
def recording(shared_twin):
    found = shared_twin.profile(PROGRAM, **CPU)
    found.line_of = shared_twin.line_of
    return found


def test_a_build_has_its_place_and_three_stages(recording):
    build = only(recording.builds, "step")
    assert (build.framework, build.line, build.cache) == ("jax", recording.line_of("def step") - 1, "off")
    assert build.file.endswith("app.py")
    assert build.signature == "(float32[8,8])"
    assert build.stages["parse"] >= 0.2
    assert min(steps_of(build)["lowering to StableHLO"], steps_of(build)["XLA"]) > 0
    assert build.stages["other"] == 0


def test_calls_are_dispatches_without_their_build(recording):
    kernel = only(recording.kernels, "step")
    assert (kernel.calls, kernel.clock) == (50, "dispatch")
    assert kernel.total_s < only(recording.builds, "step").total_s
    assert (kernel.flops, kernel.estimated) == (50 * 2 * 8**3, True)
    assert kernel.gflop_per_s is None


def test_a_function_that_is_only_traced_has_no_calls(recording):
    assert named(recording.kernels, "inner") == []


def test_work_is_unknown_when_variants_differ(recording):
    kernel = only(recording.kernels, "padded")
    assert (kernel.calls, kernel.flops) == (4, None)


def test_transformations_of_one_function_are_told_apart(recording):
    for name, calls in (("loss", 1), ("grad(loss)", 1), ("vmap(loss)", 2)):
        assert only(recording.builds, name).cause is None
        assert only(recording.kernels, name).calls == calls


def test_a_recompile_has_a_cause_a_line_and_a_price(recording):
    (finding,) = [each for each in with_id(recording.findings, "recompiled") if "`padded`" in each.message]
    assert "was built 4 times: argument `x`: shape (1,) became (2,)" in finding.message
    assert f"(called at app.py:{recording.line_of('the call')})" in finding.message
    assert finding.cost_s == pytest.approx(sum(build.total_s for build in named(recording.builds, "padded")[1:]))


def test_eager_operations_share_a_row_and_a_slice_that_keeps_compiling_is_found(recording):
    assert {build.name for build in recording.builds if "cos" in build.signature} == {"eager operations"}
    assert only(recording.kernels, "eager operations").calls >= 6
    (finding,) = [each for each in with_id(recording.findings, "recompiled") if "eager" in each.message]
    assert finding.line == recording.line_of("the slice")
    assert len(with_id(recording.findings, "eager-compiles")) == 1


def test_a_cache_would_save_only_xla(recording):
    (finding,) = with_id(recording.findings, "never-cached")
    assert "JAX_COMPILATION_CACHE_DIR" in finding.message
    assert finding.cost_s <= sum(build.stages["compile"] for build in recording.builds)


def test_the_persistent_cache(sandbox):
    sandbox.write("""
        import jax
        jax.jit(lambda x: x + 1)(1)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        def kept(x): return x + 2
        jax.jit(kept)(1)
    """)
    env = CPU | {"JAX_COMPILATION_CACHE_DIR": "jax", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "1000"}
    assert [build.cache for build in sandbox.profile(**env).builds] == ["miss", "miss"]
    second = sandbox.profile(**env)
    assert [build.cache for build in second.builds] == ["miss", "hit"]
    assert only(second.builds, "kept").stages["compile"] == 0
    (finding,) = second.findings
    assert (finding.id, finding.line) == ("under-cache-threshold", 3)
    assert finding.cost_s == pytest.approx(second.builds[0].stages["compile"])


def test_wait_and_passes(twin):
    recording = twin.profile(
        """
        import time, jax, jax.numpy as jnp
        @jax.jit
        def slow(x):
            return jax.lax.fori_loop(0, 20, lambda _, y: jnp.tanh(y @ x), x)
        x = jnp.ones((300, 300))
        assert all(slow(x).is_ready() for _ in range(3))
        with jax.profiler.trace("trace"):
            jax.jit(lambda x: x - 1)(x)
        """,
        "--wait",
        "--passes",
        **CPU,
    )
    kernel, build = only(recording.kernels, "slow"), only(recording.builds, "slow")
    assert (kernel.clock, kernel.calls) == ("host", 3)
    assert kernel.gflop_per_s > 0
    passes = {(row.tool, row.name): row for row in recording.passes if row.build == build.id}
    assert passes["xla", "dce"].runs > 1
    assert {tool for tool, _ in passes} >= {"xla", "llvm"}
    assert sum(row.total_s for row in passes.values() if row.tool == "xla") < build.stages["compile"]
    assert "jax.profiler" in with_id(recording.warnings, "no-xla-passes")[0].message
    assert list(twin.folder.glob("trace/**/*.xplane.pb"))


def test_record_knows_earlier_variants_and_leaves_nothing_behind(twin):
    twin.python(
        """
        import jax, jitscope, numpy as np
        from jax._src import pjit
        f = jax.jit(lambda a, b: a + b.sum())
        x = np.ones(2, "f4")
        f(x, x)
        before = type(f).__flags__ & 1 << 11, vars(type(f))["__call__"], pjit._trace_for_jit
        with jitscope.record() as recording, jax.profiler.trace("trace"):
            f(x, x), f(x, x[:1]), f(jax.device_put(x, jax.devices()[0]), x)
        causes = [build.cause for build in recording.builds]
        assert causes[0].startswith("argument `b`: shape (2,) became (1,)"), causes
        assert "`a` is committed to cpu:0" in causes[1], causes
        assert [(kernel.calls, kernel.flops) for kernel in recording.kernels] == [(3, None)]
        assert {each.id for each in recording.warnings} <= {"no-c-timer"}, recording.warnings
        assert before == (type(f).__flags__ & 1 << 11, vars(type(f))["__call__"], pjit._trace_for_jit)
        """,
        **CPU,
    )


def test_errors_read_the_same(sandbox):
    sandbox.write("""
        import jax
        jax.config.update("jax_platforms", "cpu")
        print(jax.jit(lambda x: x + 1)(1))
        jax.jit(lambda x: 1 if x else 0)(1)
    """)
    assert "TracerBoolConversionError" in sandbox.assert_transparent("app.py").stderr
    assert [(build.failed, build.line) for build in sandbox.load().builds] == [(False, 4), (True, 5)]
    assert [kernel.calls for kernel in sandbox.load().kernels] == [1]


def test_functions_that_share_code_or_a_line_are_not_recompiles(sandbox):
    sandbox.write("class Module:\n    def init(self, x): return x * self.scale", "site-packages/library.py")
    recording = sandbox.profile(
        """
        import jax, numpy as np
        from library import Module
        class Wide(Module): scale = 2
        class Deep(Module): scale = 3
        x = np.ones((1, 2), "f4")
        jax.jit(Wide().init)(x)
        jax.jit(Deep().init)(x)
        jax.jit(lambda a: a + a)(x), jax.jit(lambda a: a * a)(x)
        def row(a): return a.sum()
        jax.jit(jax.vmap(row, 0))(x), jax.jit(jax.vmap(row, 1))(x)
        def train(a): return a + 1
        jax.pmap(train)(x)
        """,
        PYTHONPATH="site-packages",
        **CPU,
    )
    builds = [(build.name, build.line, build.cause) for build in recording.builds if build.name != "eager operations"]
    expected = [
        ("Wide.init", 7),
        ("Deep.init", 8),
        *[("<lambda>", 9)] * 2,
        *[("vmap(row)", 10)] * 2,
        ("pmap(train)", 12),
    ]
    assert builds == [(*each, None) for each in expected]
    assert sorted((kernel.name, kernel.line) for kernel in recording.kernels if kernel.line) == sorted(expected)


@pytest.mark.parametrize("remat3", ["0", "1"])
def test_a_trace_that_jax_rewrites_before_lowering_is_one_build_in_the_users_terms(sandbox, remat3):
    recording = sandbox.profile(
        """
        import jax, numpy as np
        def f(unused, a): return jax.checkpoint(lambda y: y * y)(a)
        x, jitted = np.ones(2, "f4"), jax.jit(f)
        jitted(1, x), jitted(1, x), jitted(1, jax.device_put(x, jax.devices()[0]))
        def ahead(unused, a): return f(unused, a)
        jax.jit(ahead).lower(1, x).compile()(1, x)
        """,
        JAX_REMAT3=remat3,
        **CPU,
    )
    assert [(build.name, build.signature, build.cache) for build in recording.builds] == [
        (name, "(int32[], float32[2])", "off") for name in ("f", "f", "ahead")
    ]
    assert recording.builds[1].cause.startswith("argument `a`: its placement was uncommitted, and is committed")
    assert {kernel.name: kernel.calls for kernel in recording.kernels} == {"f": 3, "ahead": 1}


def test_a_backward_pass_is_no_rebuild_and_a_new_mesh_is_named(sandbox):
    recording = sandbox.profile(
        """
        import jax, numpy as np
        x = np.ones(4, "f4")
        def loss(a): return (a * 2).sum()
        jax.grad(jax.jit(loss))(x)
        @jax.jit
        def double(a): return a * 2
        mesh = jax.sharding.Mesh(np.array(jax.devices()), ("i",))
        double(x), double(np.ones(8, "f4")), double(jax.device_put(x, jax.NamedSharding(mesh, jax.P("i"))))
        """,
        JAX_NUM_CPU_DEVICES="2",
        **CPU,
    )
    assert [build.cause for build in named(recording.builds, "loss (transformed)")] == [None, None]
    assert named(recording.builds, "double")[2].cause.startswith("argument `a`: mesh none became {'i': 2} (called")


def test_waiting_for_another_threads_build_is_no_call_time(twin):
    recording = twin.profile(
        """
        import threading, time, jax, numpy as np
        @jax.jit
        def f(x):
            time.sleep(2)
            return x + 1
        jax.devices()
        threads = [threading.Thread(target=f, args=(np.ones(2),)) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        """,
        **CPU,
    )
    assert (only(recording.kernels, "f").calls, len(recording.builds)) == (3, 1)
    assert only(recording.kernels, "f").max_s < recording.builds[0].total_s / 2
