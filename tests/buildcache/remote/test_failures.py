"""Whatever is wrong with the store, the program builds as usual and gets one warning."""

import pytest

import servers
from support import with_id

OTHER_KEY = "another key, which is long enough as well"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_wrong_key_loads_nothing_and_replaces_nothing(hosts):
    hosts.build("one", "a", TOY_BIAS="100")
    assert "another JITSCOPE_CACHE_KEY" in hosts.warning("two", JITSCOPE_CACHE_KEY=OTHER_KEY)
    assert hosts.build("three", "a") == ["Hit 103"]


def test_a_wrong_key_adds_nothing(webdav):
    webdav.sandbox.write("5", "b")
    webdav.build("one", "b")
    before = contents(webdav.objects)
    variables = webdav.variables("two", JITSCOPE_CACHE_KEY=OTHER_KEY)
    recording = webdav.sandbox.profile("import toy; toy.build(toy.runtime.enable([]), 'a')", **variables)
    (warning,) = with_id(recording.warnings, "cache-remote")  # which only the upload can have found out
    assert "another JITSCOPE_CACHE_KEY" in warning.message
    assert contents(webdav.objects) == before


CHANGES = {
    "last byte": lambda content: content[:-1] + b"7",
    "cut off": lambda content: content[:20],
    "empty": lambda content: b"",
    "unsigned": lambda content: content[32:],
    "swollen": lambda content: content + bytes(1 << 20),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("changed", ["*.entry", "*"])
def test_a_changed_object_is_built_again_and_replaced(webdav, changed, change):
    webdav.build("one", "a")
    for path in webdav.objects.glob(changed):
        path.write_bytes(CHANGES[change](path.read_bytes()))
    assert "was changed" in webdav.warning("two")
    assert webdav.build("three", "a") == ["Hit 3"]


def test_an_entry_is_not_loaded_under_another_name(webdav):
    """Only the name has the slot, so the entry's own checksums would let this pass."""
    program = """if True:
        import os, toy
        class InSlot(toy.ToyRequest):
            def __init__(self, name):
                super().__init__(name)
                self.key = self.key._replace(slot=os.environ["SLOT"] * 40)
        print(toy.build(toy.runtime.enable([]), "a", InSlot)[0])
    """
    webdav.run("one", "-c", program, SLOT="1", TOY_BIAS="100")
    webdav.run("one", "-c", program, SLOT="2")
    first, second = sorted(webdav.objects.glob("*.entry"))
    second.write_bytes(first.read_bytes())
    result, (warning,) = webdav.run("two", "-c", program, SLOT="2")
    assert (result, "was changed" in warning) == (["3"], True)


def test_a_dead_server(hosts):
    assert "builds went on without it" in hosts.warning("one", port=servers.free_port())


def test_a_wrong_password(hosts):
    url = hosts.variables("one")["JITSCOPE_CACHE_REMOTE"].replace("of-the-server", "mistaken")
    warning = hosts.warning("one", JITSCOPE_CACHE_REMOTE=url, AWS_SECRET_ACCESS_KEY="mistaken")
    assert ("password" in warning, "mistaken" in warning) == (True, False)


def test_a_missing_bucket(s3):
    assert "bucket does not exist" in s3.warning("one", JITSCOPE_CACHE_REMOTE="s3://absent/prefix")


def test_s3_without_credentials(s3):
    assert "The remote store" in s3.warning("one", AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")


def test_a_server_of_another_kind(redis, started):
    assert "builds went on without it" in redis.warning("one", port=started["webdav"].port)


def many_files(hosts, count):
    for number in range(count):
        hosts.sandbox.write(str(number), f"file{number}")
    return [f"file{number}" for number in range(count)], [f"Stored {number}" for number in range(count)]


def test_a_server_that_never_answers_is_asked_once(webdav):
    files, built = many_files(webdav, 20)
    with servers.Relay(webdav.server, delay_s=600) as relay:
        outcomes, (warning,) = webdav.run("one", "toy.py", *files, port=relay.port)
    assert (outcomes, "did not answer within 2 s" in warning, len(relay.requests)) == (built, True, 1)


def test_a_slow_server_is_asked_only_a_few_times(webdav):
    files, built = many_files(webdav, 50)
    with servers.Relay(webdav.server, delay_s=0.5) as relay:
        outcomes, (warning,) = webdav.run("one", "toy.py", *files, port=relay.port, JITSCOPE_CACHE_REMOTE_READ_ONLY="1")
    assert (outcomes, "too slow" in warning, len(relay.requests) < 20) == (built, True, True)


class StalledUploads(servers.Relay):
    def delay_for(self, request):
        return 600 if request.startswith(b"PUT") else 0


def test_uploads_that_hang_hold_up_neither_the_builds_nor_the_exit(webdav):
    """There are more of them than the helper's socket has room for."""
    files, built = many_files(webdav, 400)
    with StalledUploads(webdav.server) as relay:
        outcomes, (warning,) = webdav.run("one", "toy.py", *files, port=relay.port)
    assert (outcomes, warning.startswith("jitscope: warning: The remote store")) == (built, True)
    assert not webdav.objects.exists()


def test_a_plain_web_server_serves_but_takes_no_uploads(webdav):
    webdav.sandbox.write("5", "b")
    webdav.build("one", "b")
    with servers.running("http", webdav.server.folder) as read_only:
        outcomes, (warning,) = webdav.run("two", "toy.py", "a", "b", port=read_only.port)
    assert (outcomes, "JITSCOPE_CACHE_REMOTE_READ_ONLY=1" in warning) == (["Stored 3", "Hit 5"], True)


@pytest.mark.parametrize(("key", "fault"), [("", "is not set"), ("x" * 31, "is too short")])
def test_without_a_proper_key_there_is_no_request(redis, key, fault):
    with servers.Relay(redis.server) as relay:
        assert f"JITSCOPE_CACHE_KEY {fault}" in redis.warning("one", port=relay.port, JITSCOPE_CACHE_KEY=key)
    assert relay.requests == []


def test_without_opendal(redis):
    program = "import runpy, sys; sys.modules['opendal'] = None; runpy.run_path('toy.py', run_name='__main__')"
    outcomes, (warning,) = redis.run("one", "-c", program, "a")
    assert (outcomes, "pip install 'jitscope[remote]'" in warning) == (["Stored 3"], True)


def test_with_an_opendal_that_does_not_load(redis):
    redis.sandbox.write("raise ImportError('built for another system')", "opendal/__init__.py")
    assert "OpenDAL did not load" in redis.warning("one")
