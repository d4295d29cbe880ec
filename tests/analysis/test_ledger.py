"""No second of a build is priced in two findings."""

import random
from dataclasses import replace

import pytest
from reports.captures import build, kernel, process

from jitscope.analysis import findings
from jitscope.model import vocabulary
from jitscope.model.records import Capture, Pass, Remark, Step
from jitscope.model.vocabulary import STAGES

EVERY_FINDING = {
    "autotuning",
    "built-on-every-rank",
    "cache-miss-unchanged",
    "eager-compiles",
    "graph-break",
    "idle-passes",
    "mask-chain",
    "never-cached",
    "rebuilt-every-call",
    "recompile-limit",
    "recompiled",
    "under-cache-threshold",
}


def steps(**seconds):
    return [Step(stage, stage, total) for stage, total in seconds.items()]


def idle_pass(subject, seconds, name="fuse", option="skip=[%s]"):
    skip = (option, name, seconds)
    return Pass(build=subject.id, name=name, tool="dace", runs=2, unchanged_runs=2, total_s=seconds, _skip=skip)


def remark(subject, identifier, line=1):
    return Remark(build=subject.id, id=identifier, message="why", file="app.py", line=line)


def costs(builds, **rows):
    return {each.id: each.cost_s for each in findings.find(Capture(builds=builds, **rows))}


def random_build(chance, earlier):
    rank = chance.randrange(2)
    chains = [("app.py", line, 3, 4, chance.random()) for line in range(chance.choice([0, 0, 1, 3]))]
    return build(
        chance.choice(["f", "f", "g", vocabulary.EAGER]),
        framework=chance.choice(["numba", "jax", "torch"]),
        steps=steps(**{stage: chance.random() for stage in STAGES}),
        rank=rank,
        cache=chance.choice(["off", "off", "miss", "refused", "hit", None]),
        cause=chance.choice([None, "why"]),
        failed=chance.random() < 0.1,
        parent=chance.choice([None, None, *(each.id for each in earlier[-1:])]),
        _process=rank,
        _reason=chance.choice([None, vocabulary.ARGUMENTS, vocabulary.REDEFINED, vocabulary.SOURCE, vocabulary.TUNING]),
        _cache_reason=chance.choice([None, None, vocabulary.UNSTABLE_KEY, vocabulary.TOO_QUICK]),
        _uncompiled=chance.random() < 0.1,
        _chains=tuple(chains),
    )


def random_capture(seed):
    """Builds with every trait that a finding looks for, in any combination."""
    chance = random.Random(seed)
    capture = Capture(processes=[process(100 + rank, rank=rank) for rank in range(2)], kernels=[kernel("f")])
    for _ in range(chance.randint(1, 16)):
        new = random_build(chance, capture.builds)
        capture.builds.append(new)
        for number in range(chance.randrange(3)):
            capture.passes.append(idle_pass(new, chance.random(), f"pass{number}", f"option{number}=[%s]"))
        for line in range(chance.randrange(3)):
            capture.remarks.append(remark(new, "graph-break", line))
        if chance.random() < 0.05:
            capture.remarks.append(remark(new, "recompile-limit"))
    return capture


def with_one_second(capture, chosen, stage):
    """The same capture, in which one stage of one build took a second, and nothing else took any time."""
    builds = [replace(each, steps=steps(**{stage: 1.0}) if each is chosen else []) for each in capture.builds]
    return replace(capture, builds=builds)


def test_no_second_is_priced_twice_whatever_the_builds_are():
    priced = set()
    for seed in range(120):
        capture = random_capture(seed)
        avoidable = sum(each.total_s - each.stages["setup"] for each in capture.builds)
        found = findings.find(capture)
        assert sum(each.cost_s for each in found) <= avoidable + 1e-9, seed
        assert all(each.cost_s >= 0 for each in found), seed
        priced |= {each.id for each in found if each.cost_s > 0}

        for chosen in capture.builds:
            for stage in ("setup", "parse", "optimize", "compile"):
                total = sum(each.cost_s for each in findings.find(with_one_second(capture, chosen, stage)))
                assert total <= (0 if stage == "setup" else 1 + 1e-9), (seed, chosen, stage)
    assert priced == EVERY_FINDING


def test_a_cache_saves_what_idle_passes_and_mask_chains_leave():
    stencil = build(cache="off", steps=steps(setup=9, optimize=6, codegen=4), _chains=(("app.py", 3, 3, 4, 0.25),))
    found = costs([stencil], passes=[idle_pass(stencil, 2)])
    assert found == {"idle-passes": 2, "mask-chain": 2, "never-cached": 6}


def test_the_idle_passes_of_a_needless_build_go_with_it():
    builds = [build(cache="miss", steps=steps(optimize=4)) for _ in range(3)]
    assert costs(builds, passes=[idle_pass(each, 1) for each in builds]) == {"recompiled": 8, "idle-passes": 1}


def test_a_pass_that_ran_in_another_stage_keeps_its_price():
    program = build(cache="off", steps=steps(parse=5, optimize=1))
    assert costs([program], passes=[idle_pass(program, 2)]) == {"idle-passes": 2, "never-cached": 4}


@pytest.mark.parametrize("uncompiled", [True, False])
def test_the_build_that_reached_a_limit_counts_once(uncompiled):
    builds = [build(framework="torch", steps=steps(parse=1)) for _ in range(3)]
    builds[-1]._uncompiled = uncompiled
    remarks = [remark(builds[-1], "recompile-limit"), *(remark(each, "graph-break") for each in builds)]
    assert costs(builds, remarks=remarks) == {"recompile-limit": 2, "graph-break": 1}
