"""Reads the remote store's variables, and turns its URL into the options of an OpenDAL service."""

from __future__ import annotations

import os
from importlib.util import find_spec
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from jitscope.model.errors import JitscopeError

MIN_KEY_LENGTH = 32

_LAYOUT = "jitscope-1"  # the folder on the server. Another format of its objects needs another name.
_FORMS = "redis://HOST:PORT, s3://BUCKET/PREFIX or https://HOST/PATH, with a password's special characters %-encoded"

Options = dict[str, str]


class Settings:
    """A usable configuration. It is no dataclass, so that its `repr` shows no secret."""

    def __init__(self) -> None:
        """Raises `JitscopeError`, whose message repeats none of the variables' values."""
        self.service, self.options = _service_at(os.environ["JITSCOPE_CACHE_REMOTE"].strip())
        self.key = _key()
        self.is_read_only = _is_read_only()
        self.client_folder = _client_folder()


def _unusable(reason: str) -> JitscopeError:
    return JitscopeError(f"The remote store is not used, because {reason}.")


def _key() -> bytes:
    key = os.environ.get("JITSCOPE_CACHE_KEY", "").strip()  # a secret from a file often ends in a newline
    if len(key) < MIN_KEY_LENGTH:
        fault = "is too short" if key else "is not set"
        raise _unusable(
            f"JITSCOPE_CACHE_KEY {fault}. Entries are code, so they are signed with a secret of {MIN_KEY_LENGTH} "
            "characters or more. Make one with `openssl rand -hex 32`, and give it to every user of the store"
        )
    return os.fsencode(key)


def _is_read_only() -> bool:
    """Whoever writes "true" or "yes" does not want uploads either."""
    return os.environ.get("JITSCOPE_CACHE_REMOTE_READ_ONLY", "").strip() not in ("", "0")


def _client_folder() -> str:
    """Where the program would import OpenDAL from."""
    spec = find_spec("opendal")
    if spec is None or spec.origin is None:
        raise _unusable("it needs OpenDAL: pip install 'jitscope[remote]'")
    folder = os.path.dirname(os.path.abspath(spec.origin))
    return os.path.dirname(folder) if spec.submodule_search_locations else folder


def _service_at(text: str) -> tuple[str, Options]:
    try:
        url = urlsplit(text)
        has_stray_password = "@" in url.path + url.query  # whose first part would be taken for the host
        if not url.hostname or url.fragment or has_stray_password or not text.isprintable():
            raise ValueError
        if url.scheme in ("redis", "rediss"):
            return "redis", _redis_options(url)
        if url.scheme in ("http", "https"):
            return "webdav", _webdav_options(url)
        if url.scheme == "s3":
            return "s3", _s3_options(url)
    except ValueError:  # whose text may quote the URL
        pass
    raise _unusable(f"JITSCOPE_CACHE_REMOTE is not of the form {_FORMS}")


def _redis_options(url: SplitResult) -> Options:
    """The path may begin with a database's number. The rest of it is a prefix of the keys."""
    database, _, prefix = url.path.lstrip("/").partition("/")
    if not database.isdecimal():
        database, prefix = "0", url.path
    return {"endpoint": _endpoint(url), "db": database, "root": _root(prefix)} | _login(url)


def _webdav_options(url: SplitResult) -> Options:
    return {"endpoint": _endpoint(url), "root": _root(url.path)} | _login(url)


def _s3_options(url: SplitResult) -> Options:
    """Credentials come from the variables or nowhere. OpenDAL's own search would ask hosts that nobody has named."""
    query = dict(parse_qsl(url.query, strict_parsing=True))
    if query.keys() - {"endpoint", "region"} or "@" in url.netloc or url.port:
        raise ValueError
    options = {
        "bucket": url.netloc,
        "root": _root(url.path),
        "region": query.get("region") or _first_set("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1",
        "endpoint": query.get("endpoint") or _first_set("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
        "disable_config_load": "true",
        "disable_ec2_metadata": "true",
    }
    identity, secret = _first_set("AWS_ACCESS_KEY_ID"), _first_set("AWS_SECRET_ACCESS_KEY")
    if identity and secret:
        options |= {"access_key_id": identity, "secret_access_key": secret}
        options["session_token"] = _first_set("AWS_SESSION_TOKEN")
    else:
        options["skip_signature"] = "true"
    return {name: value for name, value in options.items() if value}


def _endpoint(url: SplitResult) -> str:
    """Raises ValueError for a bad port, and for a query, which would be ignored."""
    if url.port == 0 or url.query:
        raise ValueError
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def _login(url: SplitResult) -> Options:
    given = {"username": url.username, "password": url.password}
    return {name: unquote(value) for name, value in given.items() if value}


def _root(prefix: str) -> str:
    return f"/{unquote(prefix).strip('/')}/{_LAYOUT}".replace("//", "/")


def _first_set(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")
