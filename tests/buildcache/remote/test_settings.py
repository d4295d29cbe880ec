import os

import pytest

import servers
from jitscope.buildcache.remote.settings import Settings
from jitscope.model.errors import JitscopeError


@pytest.fixture
def settings_for(monkeypatch):
    """Nothing here connects to anything."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)

    def read(url, **variables):
        for name, value in ({"JITSCOPE_CACHE_REMOTE": url, "JITSCOPE_CACHE_KEY": servers.KEY} | variables).items():
            monkeypatch.setenv(name, value)
        return Settings()

    return read


@pytest.mark.parametrize(
    ("url", "service", "expected"),
    [
        ("redis://127.0.0.1:1", "redis", {"endpoint": "redis://127.0.0.1:1", "db": "0", "root": "/jitscope-1"}),
        ("rediss://me:a%40b@[::1]/3/ci/", "redis", {"db": "3", "root": "/ci/jitscope-1", "password": "a@b"}),
        ("https://me:pw@127.0.0.1/a%20b", "webdav", {"endpoint": "https://127.0.0.1", "root": "/a b/jitscope-1"}),
        ("s3://bucket/a/b?region=x&endpoint=http://127.0.0.1:1", "s3", {"bucket": "bucket", "region": "x"}),
    ],
)
def test_urls(settings_for, url, service, expected):
    settings = settings_for(url)
    assert (settings.service, {name: settings.options[name] for name in expected}) == (service, expected)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:6379",
        "ftp://me:hunter2@127.0.0.1",
        "redis://",
        "redis://me:hunter2/@127.0.0.1",
        "redis://me:12/hunter2@127.0.0.1",
        "https://me:12#hunter2@127.0.0.1",
        "https://127.0.0.1/?token=hunter2",
        "redis://[hunter2",
        "s3://me:hunter2@bucket",
        "s3://bucket?secret=hunter2",
        "redis://127.0.0.1/\udcff",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(settings_for, url):
    with pytest.raises(JitscopeError, match="is not of the form") as caught:
        settings_for(url)
    assert ("hunter2" in str(caught.value), caught.value.__context__) == (False, None)


def test_s3_never_searches_for_credentials(settings_for):
    anonymous = settings_for("s3://bucket").options
    signed = settings_for("s3://bucket", AWS_ACCESS_KEY_ID="me", AWS_SECRET_ACCESS_KEY="secret").options
    for options in (anonymous, signed):
        assert (options["disable_ec2_metadata"], options["disable_config_load"]) == ("true", "true")
    assert (anonymous["skip_signature"], "skip_signature" in signed, signed["access_key_id"]) == ("true", False, "me")
