"""Exported files, layers, and a large or unreadable folder, with the toy compiler."""

import os
import shutil
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitscope.buildcache import exports, leases, pruning
from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import Input, digest
from jitscope.buildcache.request import Key
from jitscope.buildcache.store import Store
from jitscope.cli.main import main
from support import JITSCOPE

TOY = str(Path(__file__).with_name("toy.py"))

# Root reads everything, unless it gives that right up.
_RIGHTS = "-dac_override,-dac_read_search"
UNPRIVILEGED = ["setpriv", "--bounding-set", _RIGHTS, "--inh-caps", _RIGHTS] if os.geteuid() == 0 else []


def toy(sandbox, *names, folder="own", layers="", prefix=()):
    """Each build's outcome and sum, and the warnings."""
    env = {"JITSCOPE_CACHE_DIR": str(sandbox.folder / folder), "JITSCOPE_CACHE_LAYERS": layers}
    done = sandbox.call([*prefix, sys.executable, TOY, *names], **env)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr


def cache(sandbox, *words, folder="own", **env):
    return sandbox.cli("cache", *words, JITSCOPE_CACHE_DIR=str(sandbox.folder / folder), **env)


def snapshot(place):
    paths = [place, *place.rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def fill(store, count, payload=b"code"):
    for number in range(count):
        manifest = {"n": Input(digest(str(number)), str(number))}
        store.publish(Key("toy", f"f{number}", digest(str(number // 2)), manifest), {}, Artifact(payload, {}))


@pytest.fixture
def built(sandbox):
    """A sandbox with the builds of `a` and `b` in the folder "built", and in the file "built.cache"."""
    for name, text in {"a": "1 b", "b": "2", "c": "7"}.items():
        sandbox.write(text, name)
    assert toy(sandbox, "a", "b", folder="built")[0] == ["Stored 3", "Stored 2"]
    assert cache(sandbox, "export", "built.cache", folder="built").stdout.startswith("Wrote 2 entries")
    return sandbox


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    store = Store(folder / "cache")
    store.open()
    fill(store, 5)
    with (folder / "file").open("w+b") as file:
        exports.write(file, list(store.own.all_items()), lambda item: store.own.content(item.slot, item.variant))
    return (folder / "file").read_bytes()


def test_imported_entries_hit(built):
    assert cache(built, "import", "built.cache").stdout.startswith("Added 2 entries")
    assert toy(built, "a", "b", "c") == (["Hit 3", "Hit 2", "Stored 7"], "")


@given(st.data())
def test_any_damage_is_refused_before_anything_is_added(exported, tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("damaged")
    position = data.draw(st.integers(0, len(exported) - 1))
    flipped = bytes([exported[position] ^ data.draw(st.integers(1, 255))])
    ending = data.draw(st.sampled_from([b"", flipped + exported[position + 1 :], exported[position:] + b"\n"]))
    (folder / "file").write_bytes(exported[:position] + ending)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JITSCOPE_CACHE_DIR", str(folder / "cache"))
        assert main(["cache", "import", str(folder / "file")]) == 2
    assert os.listdir(folder) == ["file"]


def test_a_file_that_cannot_be_imported_gets_one_message(built):
    whole = (built.folder / "built.cache").read_bytes()
    (built.folder / "cut").write_bytes(whole[:-1])
    (built.folder / "empty").touch()
    os.mkfifo(built.folder / "pipe")
    store = Store(built.folder / "built")
    with (built.folder / "forged").open("w+b") as file:
        exports.write(file, list(store.own.all_items()), lambda _: b"no entry")
    table = [
        ("cut", {}, "cut is cut off"),
        ("empty", {}, "empty is empty"),
        ("a", {}, "a was not written by `jitscope cache export`"),
        ("absent", {}, "Cannot read absent (No such file"),
        ("built", {}, "built is not a plain file"),
        ("pipe", {}, "pipe is not a plain file"),
        ("forged", {}, "forged is damaged"),
        ("built.cache", {"JITSCOPE_CACHE_SIZE": "100"}, "Raise JITSCOPE_CACHE_SIZE"),
    ]
    for name, env, message in table:
        done = cache(built, "import", name, **env)
        assert (done.returncode, done.stderr.count("\n"), message in done.stderr) == (2, 1, True), done.stderr
    assert not (built.folder / "own").exists()


def test_a_full_cache_can_be_imported_under_its_own_limit(built):
    limit = sum(path.stat().st_size for path in (built.folder / "built").rglob("*.entry"))
    assert cache(built, "import", "built.cache", JITSCOPE_CACHE_SIZE=str(limit - 1)).returncode == 2
    assert cache(built, "import", "built.cache", JITSCOPE_CACHE_SIZE=str(limit)).returncode == 0
    assert toy(built, "a", "b")[0] == ["Hit 3", "Hit 2"]


def test_an_entry_that_a_file_lists_twice_is_damage(built):
    own = Store(built.folder / "built").own
    with (built.folder / "twice").open("w+b") as file:
        exports.write(file, list(own.all_items()) * 2, lambda item: own.content(item.slot, item.variant))
    assert "twice is damaged" in cache(built, "import", "twice").stderr


@pytest.mark.parametrize("link", ["entries-2", f"entries-2/{digest('a')}"])
def test_an_import_writes_through_no_link(built, link):
    (built.folder / "outside").mkdir()
    (built.folder / "own" / link).parent.mkdir(parents=True)
    (built.folder / "own").chmod(0o700)
    (built.folder / "own" / link).symlink_to(built.folder / "outside")
    done = cache(built, "import", "built.cache")
    assert (done.returncode, "is a link" in done.stderr, os.listdir(built.folder / "outside")) == (2, True, [])


def test_a_stale_entry_that_verify_finds_in_a_layer_is_not_loaded_again(built):
    env = {"JITSCOPE_CACHE_DIR": str(built.folder / "own"), "JITSCOPE_CACHE_LAYERS": "built.cache", "TOY_BIAS": "10"}
    shutil.copy(TOY, built.folder)
    done = built.python("import toy; toy.build(toy.runtime.enable([], verifying=True), 'b')", **env)
    assert "is in a layer" in done.stderr
    runs = [built.call([sys.executable, TOY, "b"], **env).stdout for _ in range(2)]
    assert runs == ["Stored 12\n", "Hit 12\n"]


def test_an_export_replaces_only_an_export_and_leaves_damage_out(built):
    done = cache(built, "export", "a", folder="built")
    assert (done.returncode, (built.folder / "a").read_text()) == (2, "1 b")

    next((built.folder / "built").rglob("*.entry")).write_text("damaged")
    done = cache(built, "export", "built.cache", folder="built")
    assert (done.returncode, "1 entry could not be exported" in done.stderr) == (1, True)
    assert cache(built, "import", "built.cache").stdout.startswith("Added 1 entry")


def test_an_export_can_hold_just_what_a_run_needed_from_folder_and_layers(built):
    env = {"JITSCOPE_CACHE_DIR": str(built.folder / "own"), "JITSCOPE_CACHE_LAYERS": "built"}
    assert built.cli("run", "-q", "--cache", "-o", "run.db", TOY, "a", "c", **env).stdout == "Hit 3\nStored 7\n"
    assert built.cli("cache", "export", "used", "--used-by", "run.db", **env).stdout.startswith("Wrote 2 entries")
    assert toy(built, "a", "b", "c", folder="other", layers="used")[0] == ["Hit 3", "Stored 2", "Hit 7"]

    without_layer = cache(built, "export", "used", "--used-by", "run.db")
    assert (without_layer.returncode, "1 entry could not be exported" in without_layer.stderr) == (1, True)
    built.profile("print()")
    uncached = cache(built, "export", "used", "--used-by", "run.db")
    assert (uncached.returncode, "names no cache entry" in uncached.stderr) == (2, True)


@pytest.mark.parametrize("layer", ["built", "built.cache"])
def test_a_layer_serves_untouched_and_an_edit_builds_into_the_own_folder(built, layer):
    before = snapshot(built.folder / layer)
    assert toy(built, "a", "b", layers=layer) == (["Hit 3", "Hit 2"], "")
    assert not list((built.folder / "own").rglob("*.entry"))

    built.write("5", "b")
    assert toy(built, "a", layers=layer) == (["Stored 6"], "")
    assert toy(built, "a", layers=layer) == (["Hit 6"], "")
    assert snapshot(built.folder / layer) == before
    assert f"{layer}, with 2 entries" in cache(built, "stats", JITSCOPE_CACHE_LAYERS=layer).stdout


def test_a_layer_that_cannot_be_used_is_passed_over(built):
    whole = (built.folder / "built.cache").read_bytes()
    (built.folder / "cut").write_bytes(whole[:100])
    shutil.copytree(built.folder / "built", built.folder / "open")
    (built.folder / "open").chmod(0o777)
    shutil.copytree(built.folder / "built", built.folder / "private")
    (built.folder / "private").chmod(0o000)
    layers = os.pathsep.join(["absent", "cut", "", "open", "private", ".", "built.cache"])
    outcomes, warnings = toy(built, "a", layers=layers, prefix=UNPRIVILEGED)
    assert outcomes == ["Hit 3"]
    expected = ["does not exist", "is cut off", "everyone can write", "Cannot read", "has no entries"]
    assert all(words in line for words, line in zip(expected, warnings.splitlines(), strict=True)), warnings


def test_a_damaged_entry_in_a_layer_gives_way_to_the_next(built):
    whole = (built.folder / "built.cache").read_bytes()
    (built.folder / "damaged").write_bytes(whole.replace(b"}\n3", b"}\n4"))
    assert toy(built, "a", layers=f"damaged{os.pathsep}built") == (["Hit 3"], "")
    outcomes, warnings = toy(built, "a", layers="damaged")
    assert (outcomes, "was damaged" in warnings) == (["Stored 3"], True)
    assert toy(built, "a", layers="damaged") == (["Hit 3"], "")


def test_layers_serve_where_no_folder_can_be_made(built):
    assert toy(built, "a", folder="a/own", layers="built.cache") == (["Hit 3"], "")
    outcomes, warnings = toy(built, "c", folder="a/own", layers="built.cache")
    assert (outcomes, "Cannot write to the cache folder" in warnings) == (["Stored 7"], True)


@pytest.mark.parametrize("folder", ["~no-such-user/cache", "relative"])
def test_layers_serve_without_a_home_or_a_working_folder(built, folder):
    shutil.copy(TOY, built.folder)
    program = """
        import os, toy
        here = os.getcwd()
        os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
        cache = toy.runtime.enable([])
        os.chdir(here)
        print(*(type(toy.build(cache, name)[1]).__name__ for name in "ac"))
    """
    done = built.python(program, JITSCOPE_CACHE_DIR=folder, JITSCOPE_CACHE_LAYERS=str(built.folder / "built.cache"))
    assert (done.stdout, "to an absolute path" in done.stderr) == ("Hit Stored\n", True)
    assert not (built.folder / folder).exists()
    assert built.cli("cache", "stats", JITSCOPE_CACHE_DIR="~no-such-user").returncode == 2


def test_an_own_folder_that_is_not_used_is_left_alone_as_a_layer(built):
    (built.folder / "built").chmod(0o770)
    for entry in (built.folder / "built").rglob("*.entry"):
        entry.write_text("damaged")
    before = snapshot(built.folder / "built")
    assert toy(built, "a", folder="built", layers="built")[0] == ["Stored 3"]
    assert snapshot(built.folder / "built") == before


def test_a_build_folder_is_locked_even_if_the_own_folder_is_not_used(tmp_path):
    store = Store(tmp_path / "cache")
    store.shelves.remove(store.own)
    held, lease = leases.Leases(store), tmp_path / "jitscope.lease"
    held.wait_for(lease)
    held.thread.stop()
    assert held.holds(lease)


def test_a_layer_serves_a_program_that_closes_every_descriptor(built):
    shutil.copy(TOY, built.folder)
    program = """
        import os, toy
        cache = toy.runtime.enable([])
        os.closerange(3, 100)
        own_files = [open("c") for _ in range(5)]
        print(type(toy.build(cache, "a")[1]).__name__, *(file.read() for file in own_files))
    """
    done = built.python(program, JITSCOPE_CACHE_LAYERS="built.cache")
    assert (done.stdout, done.stderr) == ("Hit 7 7 7 7 7\n", "")


@pytest.mark.parametrize("layer", ["built", "built.cache"])
def test_explain_and_verify_see_the_layers(built, layer):
    assert "    b = 2" in cache(built, "explain", "a", JITSCOPE_CACHE_LAYERS=layer).stdout.splitlines()
    done = cache(built, "verify", JITSCOPE_CACHE_LAYERS=layer)
    assert (done.returncode, f"{layer}: 2 good, 0 damaged" in done.stderr) == (0, True)

    for file in [built.folder / "built.cache", *(built.folder / "built").rglob("*.entry")]:
        file.write_bytes(file.read_bytes().replace(b"}\n3", b"}\n4"))
    before = snapshot(built.folder / layer)
    done = cache(built, "verify", JITSCOPE_CACHE_LAYERS=layer)
    verdict = {"built": "built: 1 good, 1 damaged", "built.cache": "built.cache is damaged"}[layer]
    assert (done.returncode, verdict in done.stderr) == (1, True)
    assert snapshot(built.folder / layer) == before


@pytest.mark.parametrize("action", ["stats", "explain", "verify"])
def test_a_layer_with_private_parts_is_named_and_not_the_own_folder(built, action):
    next((built.folder / "built").glob("entries-2/*/")).chmod(0o000)
    done = built.call([*UNPRIVILEGED, *JITSCOPE, "cache", action], JITSCOPE_CACHE_LAYERS="built")
    assert done.returncode == (1 if action == "verify" else 2)
    assert f"Cannot read the cache layer {built.folder / 'built'} (Permission denied)" in done.stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_that_skip_their_exit_handlers_keep_to_the_size(sandbox, method):
    shutil.copy(TOY, sandbox.folder)
    sandbox.write(f"""
        import multiprocessing, pathlib, toy

        def build(number):
            pathlib.Path(f"file{{number}}").write_text(str(number))
            return toy.build(toy.runtime.enable([]), f"file{{number}}")[0]

        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(sum(pool.map(build, range(100))))
    """)
    done = sandbox.call([sys.executable, "app.py"], JITSCOPE_CACHE_DIR="own", JITSCOPE_CACHE_SIZE="4K")
    sizes = [path.stat().st_size for path in (sandbox.folder / "own").rglob("*.entry")]
    assert (done.stdout, done.stderr) == ("4950\n", "")
    assert 3000 < sum(sizes) <= 4000 + max(sizes)


def test_a_process_opens_an_exported_file_once(built):
    counting = f"""
        import runpy, sys
        opened = []
        sys.addaudithook(lambda event, args: event == "open" and "built" in str(args[0]) and opened.append(args[0]))
        sys.argv[1:] = ["a", "b"]
        runpy.run_path({TOY!r}, run_name="__main__")
        print(len(opened))
    """
    done = built.python(counting, JITSCOPE_CACHE_LAYERS="built.cache")
    assert done.stdout.splitlines() == ["Hit 3", "Hit 2", "1"]


def test_an_exported_file_finds_each_entry(exported, tmp_path):
    (tmp_path / "file").write_bytes(exported)
    layer = exports.ExportedFile(tmp_path / "file")
    assert [len(layer.items(digest(str(slot)))) for slot in range(4)] == [2, 2, 1, 0]
    for item in layer.all_items():
        assert layer.items(item.slot, item.variant[:20]) == [item]
        assert layer.content(item.slot, item.variant).endswith(b"\ncode")


@pytest.mark.parametrize("closed", ["", "entries-2", "entries-2/*"])
def test_a_folder_that_cannot_be_read_says_so(built, closed):
    for path in (built.folder / "built").glob(closed) if closed else [built.folder / "built"]:
        path.chmod(0o000)
    outcomes, warnings = toy(built, "a", folder="built", prefix=UNPRIVILEGED)
    assert (outcomes, warnings.count("\n"), "Cannot read the cache folder" in warnings) == (["Stored 3"], 1, True)
    done = built.call([*UNPRIVILEGED, *JITSCOPE, "cache", "stats"], JITSCOPE_CACHE_DIR="built")
    assert (done.returncode, "Cannot read the cache folder" in done.stderr) == (2, True)


def test_the_folder_is_listed_at_an_exit_only_once_it_may_be_full(tmp_path):
    store = Store(tmp_path)
    fill(store, 10)
    size = sum(item.size for item in store.own.all_items())
    pruning.prune_if_full(store.own, 2 * size)
    leftover = store.own.entries / digest("0") / f"{digest('x')}.{'0' * 16}.partial"
    leftover.touch()
    os.utime(leftover, (0, 0))

    fill(store, 5)
    pruning.prune_if_full(store.own, 2 * size)
    assert leftover.exists()
    fill(store, 30)
    pruning.prune_if_full(store.own, 2 * size)
    assert not leftover.exists()
    assert 1.5 * size < sum(item.size for item in store.own.all_items()) <= 1.8 * size


@pytest.mark.parametrize(
    "words", [["stats"], ["explain"], ["verify"], ["prune"], ["export", "file"], ["import", "old"]]
)
def test_no_command_holds_the_entries_in_memory(tmp_path, monkeypatch, words):
    store = Store(tmp_path / "cache")
    store.open()
    manifest = {f"input {number}": Input(digest(str(number))) for number in range(500)}
    for number in range(150):
        store.publish(Key("toy", "f", digest(str(number)), manifest), {}, Artifact(bytes(50_000), {}))
    monkeypatch.setenv("JITSCOPE_CACHE_DIR", str(store.root))
    monkeypatch.chdir(tmp_path)
    assert main(["cache", "export", "old"]) == 0
    tracemalloc.start()
    try:
        assert main(["cache", *words]) == 0
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4e6  # of 12 MB
