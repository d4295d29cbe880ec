"""Entries get from one host to another, through each kind of server."""

import subprocess
import sys

import jitscope
import servers

TOY = "import os, sys, toy; from jitscope.buildcache import runtime; cache = runtime.enable([])\n"


def test_a_build_hits_on_another_host_and_stays_there(hosts):
    assert hosts.build("one", "a") == ["Stored 3"]
    assert hosts.build("two", "a") == ["Hit 3"]
    assert hosts.build("two", "a", JITSCOPE_CACHE_REMOTE="") == ["Hit 3"]


def test_a_large_entry_arrives_whole(hosts):
    program = f"""{TOY}
class Large(toy.ToyRequest):
    def pack(self, result):
        return toy.Artifact(bytes(range(256)) * 30_000, dict(included=[]))
    def load(self, artifact):
        return artifact.payload == bytes(range(256)) * 30_000
print(toy.build(cache, "a", Large)[0])
"""
    assert hosts.run("one", "-c", program) == (["3"], [])
    assert hosts.run("two", "-c", program) == (["True"], [])


def test_entries_that_differ_only_in_discovered_inputs_are_all_found(redis):
    redis.sandbox.write("1 included", "b")
    for host, outcome in (("builder", "Stored"), ("user", "Hit")):
        for number in (10, 20, 30):
            redis.sandbox.write(str(number), "included")
            assert redis.build(f"{host}{number}", "b") == [f"{outcome} {number + 1}"]


def test_hosts_that_write_one_index_at_once_lose_no_entry(hosts):
    numbers = range(4)
    program = "import sys, toy; cache = toy.runtime.enable([]); toy.build(cache, 'a', meanwhile=toy.hold)"
    builders = []
    for number in numbers:
        for name, text in (("a", str(number)), ("hold", "")):
            hosts.sandbox.write(text, f"folder{number}/{name}")
        env = hosts.sandbox.env(**hosts.variables(f"builder{number}"), PYTHONPATH=str(hosts.sandbox.folder))
        folder = hosts.sandbox.folder / f"folder{number}"
        builders.append(subprocess.Popen([sys.executable, "-c", program], cwd=folder, env=env, stdout=subprocess.PIPE))
    assert [builder.stdout.readline() for builder in builders] == [b"building\n"] * len(builders)
    for hold in hosts.sandbox.folder.glob("folder*/hold"):
        hold.unlink()
    for builder in builders:
        builder.communicate()
    user = f"{TOY}for number in {numbers}: os.chdir(f'folder{{number}}'); print(toy.build(cache, 'a')[1].result); "
    assert hosts.run("user", "-c", user + "os.chdir('..')") == (list(map(str, numbers)), [])


def test_an_entry_that_its_index_has_lost_or_the_server_has_evicted_comes_back(webdav):
    webdav.build("one", "a")
    for lost in ("index", "entry"):
        (path,) = webdav.objects.glob(f"*.{lost}")
        path.unlink()
        assert webdav.build(f"without {lost}", "a") == ["Stored 3"]
        assert webdav.build(f"after {lost}", "a") == ["Hit 3"]


def test_a_read_only_host_loads_and_uploads_nothing(webdav):
    webdav.sandbox.write("5", "b")
    webdav.build("one", "a")
    before = sorted(webdav.objects.iterdir())
    assert webdav.build("two", "a", "b", JITSCOPE_CACHE_REMOTE_READ_ONLY="1") == ["Hit 3", "Stored 5"]
    assert sorted(webdav.objects.iterdir()) == before


def test_a_hit_in_the_folder_or_a_layer_makes_no_request(redis):
    redis.build("one", "a")
    layer = str(redis.sandbox.folder / "one" / "jitscope")
    program = f"{TOY}os.posix_spawn = None; print(toy.build(cache, 'a')[1].result, 'opendal' in sys.modules)"
    with servers.Relay(redis.server) as relay:
        assert redis.run("one", "-c", program, port=relay.port) == (["3 False"], [])
        assert redis.run("two", "-c", program, port=relay.port, JITSCOPE_CACHE_LAYERS=layer) == (["3 False"], [])
        assert relay.requests == []
        assert redis.build("three", "a", port=relay.port) == ["Hit 3"]
        assert relay.requests != []


def test_it_serves_a_host_whose_own_folder_cannot_be_made(redis):
    redis.build("one", "a")
    assert redis.build("two", "a", JITSCOPE_CACHE_DIR=str(redis.sandbox.folder / "a" / "cache")) == ["Hit 3"]


def test_a_miss_is_explained_by_the_latest_remote_entry(redis):
    redis.build("one", "a")
    redis.sandbox.write("1 7", "a")
    redis.run("two", "-m", "jitscope", "run", "-q", "-o", "run.db", "toy.py", "a")
    (build,) = jitscope.load(redis.sandbox.folder / "run.db").builds
    assert (build.cache, "1 2" in build.cause, "1 7" in build.cause) == ("miss", True, True)
    assert redis.build("three", "a") == ["Hit 8"]


def test_an_entry_that_fails_verification_is_withdrawn(redis):
    assert redis.build("one", "a", TOY_BIAS="100") == ["Stored 103"]
    program = "import toy; toy.build(toy.runtime.enable([], verifying=True), 'a')"
    _, (warning,) = redis.run("two", "-c", program)
    assert "built differently" in warning
    assert redis.build("three", "a") == ["Stored 3"]
