"""The wording of causes, and what is read back from it."""

import random

import pytest

from jitscope.model import causes, vocabulary
from jitscope.model.causes import Cause, Kind, argument, several, statement
from jitscope.model.records import Build

GAIN = Cause(causes.CHANGED_FROM, "GAIN", 1.0, 7.0)
WIDER = Cause(causes.BECAME, old="float32", new="float64")


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (GAIN, "`GAIN` changed from 1.0 to 7.0"),
        (Cause(causes.CHANGED, "x"), "`x` changed"),
        (Cause(causes.NEW, "x"), "`x` is new"),
        (Cause(causes.GONE, "x"), "`x` is no longer used"),
        (Cause(causes.REFUSED, "it reads a file"), "not cached, because it reads a file"),
        (statement("a {brace} stays"), "a {brace} stays"),
        (
            argument("x", WIDER, Cause(causes.TRAIT_BECAME, "shape", (2,), (3,))),
            "argument `x`: float32 became float64, shape (2,) became (3,)",
        ),
        (several([GAIN, WIDER], most=2), "`GAIN` changed from 1.0 to 7.0; float32 became float64"),
        (several([GAIN] * 4, most=1), "`GAIN` changed from 1.0 to 7.0; and 3 more"),
        (
            WIDER.at(("/work/run.py", 7)).followed_by(statement("and so on")),
            "float32 became float64 (called at run.py:7); and so on",
        ),
        (Cause(Kind("tile `{subject}` grew to {new}"), "i", new=8), "tile `i` grew to 8"),
    ],
)
def test_wording(cause, words):
    assert str(cause) == words


def awkward_text(rng):
    """Any of the characters that patterns are made of, but no whole phrase of one."""
    return "".join(rng.choices("ab1 `:(){},.\n\u00e9", k=rng.randrange(12)))


def test_kind_words_and_site_survive_a_round_trip():
    rng = random.Random(0)
    for _ in range(5000):
        kind = rng.choice([*causes.RECOGNISED, causes.STATEMENT, causes.SOURCE_LINE])
        first = Cause(kind, awkward_text(rng), awkward_text(rng), awkward_text(rng), details=[WIDER])
        unplaced = several([first, *[GAIN] * rng.randrange(3)])
        file, line = awkward_text(rng) + ".py", rng.randrange(10_000)
        is_placed = rng.random() < 0.7
        cause = unplaced
        if is_placed:
            cause = several([unplaced.at((f"/work/{file}", line)), *[GAIN] * rng.randrange(2)])

        stored = causes.read(str(cause))

        assert stored.kind == (kind if kind in causes.RECOGNISED else None), cause
        assert stored.words == str(unplaced)
        assert stored.site == ((file, line) if is_placed else None)
        assert stored.words + stored.ending == str(cause)


@pytest.mark.parametrize("rest", ["", "home)", "a.py:\u00b2)", f"a.py:{'9' * 5000})"], ids=len)
def test_words_that_only_look_like_a_site_are_kept(rest):
    text = f"odd (called at {rest}"
    stored = causes.read(text)
    assert stored.site is None
    assert stored.words + stored.ending == text


def recorded_build(name, cause, reason):
    unknown = dict.fromkeys(["file", "line", "rank", "cache", "signature", "parent"])
    return Build(id=1, name=name, framework="any", cause=cause, failed=False, steps=[], _reason=reason, **unknown)


def test_a_recorded_build_offers_its_cause_as_data():
    words = "a stencil that is called from Python is compiled on every call"
    build = recorded_build("blur", f"{words} (called at run.py:7)", vocabulary.REDEFINED)
    assert build._cause == (causes.EVERY_CALL, words, ("run.py", 7), " (called at run.py:7)")
    assert recorded_build("blur", None, None)._cause is None


def test_an_autotuners_search_is_told_from_its_variants():
    search = recorded_build("add (autotuning)", None, vocabulary.TUNING)
    variant = recorded_build("add", None, vocabulary.TUNING)
    assert (search._is_tuning_round, variant._is_tuning_round) == (True, False)
    assert search._tuned_name == variant._tuned_name == "add"
