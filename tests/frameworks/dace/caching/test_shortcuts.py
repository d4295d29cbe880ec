"""The work that the cache spares `simplify` does not change the generated code."""

GENERATES = """
    import os
    import dace, jitscope
    import numpy as np

    if os.environ["CACHE"]:
        jitscope.enable_cache()

    @dace.program
    def leaf(a: dace.float64[8], n: dace.int64):
        for i in range(1, 8):
            if i > 2 and n < 4:
                a[i] = a[i - 1] * 2
            elif 2 < 1:
                a[i] = 0

    @dace.program
    def middle(a: dace.float64[8], n: dace.int64):
        leaf(a, n)
        while a[0] < 3:
            a += 1
        leaf(a, n + 1)

    @dace.program
    def top(a: dace.float64[8], n: dace.int64):
        middle(a, n)
        if n > 1:
            middle(a, 2)

    for has_cycles in (False, True):
        sdfg = top.to_sdfg(simplify=False)
        if has_cycles:
            dace.sdfg.utils.inline_control_flow_regions(sdfg, [dace.sdfg.state.LoopRegion])
        sdfg.simplify()
        regions = list(sdfg.all_control_flow_regions(recursive=True))
        assert regions == sdfg.cfg_list
        print([type(region).__name__ for region in regions])
        print(*(line.partition("//")[0] for line in sdfg.generate_code()[0].clean_code.splitlines()), sep="\\n")
"""


def test_the_code_is_that_of_a_run_without_the_cache(sandbox):
    plain, cold, warm = (sandbox.python(GENERATES, CACHE=each, PYTHONHASHSEED="0").stdout for each in ("", "1", "1"))
    assert plain.count("'LoopRegion'") >= 4
    assert cold == plain
    assert warm == plain


def test_verdicts_on_conditions_serve_the_next_process(sandbox):
    source = """
        import os
        import dace, jitscope
        from dace.transformation.passes import lift_trivial_if

        judged = lift_trivial_if._trivial_cond_check_cached
        jitscope.enable_cache()
        from jitscope.frameworks.dace.caching import conditions

        conditions._WORTH_STORING_S = 1e-9

        @dace.program
        def branches(a: dace.float64[8]):
            for i in range(8):
                if i * i < 5:
                    a[i] = 1

        branches.to_sdfg()
        print(judged.cache_info().misses)
    """
    assert int(sandbox.python(source).stdout) > 0
    assert int(sandbox.python(source).stdout) == 0
