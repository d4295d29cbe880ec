import textwrap

from accidents import TRITON_STUB

GUARD = textwrap.dedent("""
    import jitscope

    def message(work):
        try:
            with jitscope.no_builds():
                work()
        except jitscope.JitscopeError as error:
            return str(error)
""")


def test_it_names_the_cause_and_the_line_in_each_framework(sandbox):
    source = """
        import jax, numba, numpy as np, pyopencl as cl, torch

        @triton.jit
        def fill(out, BLOCK: tl.constexpr):
            tl.store(out + tl.arange(0, BLOCK), 0)

        by_numba, by_jax = numba.njit(lambda a: a + 1), jax.jit(lambda a: a + 1)
        by_torch, context = torch.compile(lambda a: a + 1, backend="eager"), cl.create_some_context(False)
        program = "kernel void k(global int *a) { *a = 1; }"
        for call, first, second, cause in [
            (lambda a: by_numba(a), 1, 1.0, "argument `a`: int64 became float64"),
            (lambda a: by_jax(a), np.ones(1), np.ones(2), "argument `a`: shape (1,) became (2,)"),
            (lambda a: by_torch(a), torch.ones(2), torch.ones(2).int(), "argument `a`: dtype float32 became int32"),
            (lambda n: fill.warmup(f32, n, grid=(1,)), 16, 32, "argument `BLOCK`: constexpr 16 became constexpr 32"),
            (lambda build: build and cl.Program(context, program).build(), False, True, "`k` (pyopencl"),
        ]:
            call(first)
            assert message(lambda: call(first)) is None
            text = message(lambda: call(second))
            assert text.startswith("1 build inside") and cause in text, text
            assert f"app.py:{call.__code__.co_firstlineno}: " in text, text
    """
    sandbox.python(GUARD + TRITON_STUB + textwrap.dedent(source))


def test_it_nests_decorates_and_lets_the_programs_own_error_through(sandbox):
    source = """
        import numba, pytest, threading
        f = numba.njit(lambda a: a)

        @jitscope.no_builds()
        def guarded(a):
            return f(a)

        f(1)
        assert (guarded(1), guarded(2)) == (1, 2)
        assert "float64" in message(lambda: message(lambda: f(1.0)))
        with pytest.raises(ZeroDivisionError):
            message(lambda: (f(1j), 1 / 0))
        thread = threading.Thread(target=f, args=(True,))
        assert "bool" in message(lambda: (thread.start(), thread.join()))
    """
    recording = sandbox.profile(GUARD + textwrap.dedent(source))
    assert (len(recording.builds), recording.kernels[0].calls) == (4, 6)
