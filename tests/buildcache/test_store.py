"""The store and its leases, without a framework."""

import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitscope.buildcache import leases, pruning
from jitscope.buildcache.entries import Artifact, DamagedEntryError
from jitscope.buildcache.manifest import UNNAMED, Input, digest, explain_miss
from jitscope.buildcache.request import Key
from jitscope.buildcache.store import Store

SLOT = digest("slot")


def manifest(**values):
    return {name: Input(digest(str(value)), str(value)) for name, value in values.items()}


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "cache")
    store.open()
    return store


def publish(store, number):
    store.publish(Key("test", "f", SLOT, manifest(n=number)), {}, Artifact(b"pay\nload" * 100, {"n": number}))
    return store.path_for(SLOT, manifest(n=number), {})


def test_a_miss_is_explained_by_the_nearest_manifest():
    stored = [manifest(a=1, b=1, c=1), manifest(a=2, b=1, c=2), manifest(a=9)]
    assert str(explain_miss(stored, manifest(a=2, b=5, c=2))) == "`b` changed from 1 to 5"
    assert explain_miss([], manifest(a=1)) is None
    assert str(explain_miss([manifest(a=1, b=1)], manifest(c=1, d=1, a=2))) == (
        "`a` changed from 1 to 2; `c` is new; and 2 more"
    )


def test_the_unnamed_input_explains_a_miss_only_if_no_other_does():
    old = manifest(a=1) | {UNNAMED: Input("old", "a type")}
    assert str(explain_miss([old], manifest(a=1) | {UNNAMED: Input("new", "a type")})) == "a type changed"
    assert str(explain_miss([old], manifest(a=2) | {UNNAMED: Input("new", "a type")})) == "`a` changed from 1 to 2"


@given(st.data())
def test_any_damage_to_an_entry_is_noticed(tmp_path_factory, data):
    store = Store(tmp_path_factory.mktemp("damage"))
    path = publish(store, 1)
    whole = path.read_bytes()
    position = data.draw(st.integers(0, len(whole) - 1))
    flipped = bytes([whole[position] ^ data.draw(st.integers(1, 255))])
    path.write_bytes(whole[:position] + data.draw(st.sampled_from([b"", flipped + whole[position + 1 :]])))
    assert list(store.damaged()) == [path]


def test_an_entry_under_another_manifests_name_is_not_believed(store):
    publish(store, 1).rename(store.path_for(SLOT, manifest(n=2), {}))
    with pytest.raises(DamagedEntryError):
        store.read(store.path_for(SLOT, manifest(n=2), {}))


def test_a_look_up_opens_only_the_entries_that_agree_with_what_is_known(store):
    for known, discovered in [(1, 1), (1, 2), (2, 1)]:
        store.publish(Key("test", "f", SLOT, manifest(n=known)), manifest(header=discovered), Artifact(b"", {}))
    expected = {store.path_for(SLOT, manifest(n=1), manifest(header=header)) for header in (1, 2)}
    assert set(store.candidates(SLOT, manifest(n=1))) == expected


def test_the_least_recently_used_go_first(store):
    published = [publish(store, number) for number in range(3)]
    for age, path in enumerate(published):
        os.utime(path, (age, age))
    assert store.read(published[0]) == Artifact(b"pay\nload" * 100, {"n": 0})
    store.mark_used(published[0])
    size = published[0].stat().st_size
    assert pruning.prune(store.own, 2 * size) == (1, size)
    assert [entry.details["n"] for entry in store.variants(SLOT)] == [0, 2]


def test_a_lease_from_another_host_expires_unless_it_is_renewed(store, monkeypatch):
    monkeypatch.setattr(leases, "EXPIRE_S", 0.3)
    path = store.path_for(SLOT, {}, {})
    path.with_suffix(".lease").mkdir(parents=True)
    (path.with_suffix(".lease") / "elsewhere-0-1").touch()
    start = time.monotonic()
    release = leases.Leases(store).take(path)
    assert time.monotonic() - start >= 0.3
    assert os.listdir(path.with_suffix(".lease")) != ["elsewhere-0-1"]
    release()
    assert os.listdir(path.parent) == []


def test_a_holder_of_a_lease_never_waits_for_another(store):
    first, second = leases.Leases(store), leases.Leases(store)
    a, b = (store.path_for(SLOT, manifest(n=n), {}) for n in (1, 2))
    releases = [first.take(a), second.take(b), first.take(b), second.take(a)]
    assert len(os.listdir(a.parent)) == 2
    for release in releases:
        release()
    assert os.listdir(a.parent) == []


def test_the_entry_that_followed_the_last_hit_is_tried_first(tmp_path):
    writer, reader = Store(tmp_path), Store(tmp_path)
    paths = []
    for number in range(5):
        writer.publish(Key("toy", "f", SLOT, {}), manifest(n=number), Artifact(b"", {}))
        paths.append(writer.path_for(SLOT, {}, manifest(n=number)))
        os.utime(paths[-1], (number + 1, number + 1))
    assert reader.candidates(SLOT, {}) == paths[::-1]
    reader.mark_used(paths[1])
    assert reader.candidates(SLOT, {}) == [paths[2], paths[3], paths[4], paths[1], paths[0]]
