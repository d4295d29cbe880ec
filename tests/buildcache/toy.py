"""A toy compiler on the build cache. It adds up the numbers in a file, where a word names another file to include.

As a script, `toy.py FILE...` builds each file and prints its outcome and its sum.
"""

import os
import sys
import time
from pathlib import Path

from jitscope.buildcache import runtime
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import Input, UntrackableError, digest
from jitscope.buildcache.request import Key, Request
from jitscope.recorder import session


def file_input(name):
    text = Path(name).read_text()
    return Input(digest(text), text)


class ToyRequest(Request):
    """A file is known before the build, and the files that it includes are discovered by building."""

    def __init__(self, name):
        if "clock" in Path(name).read_text():
            raise UntrackableError("it reads the clock")
        self.key = Key("toy", name, digest(name), {name: file_input(name)})
        self.included = []

    def discovered(self, artifact):
        return {name: file_input(name) for name in artifact.details["included"]}

    def pack(self, result):
        return Artifact(str(result).encode(), {"included": self.included})

    def load(self, artifact):
        return int(artifact.payload)

    def is_same(self, stored, fresh):
        return stored.payload == fresh.payload


def add_up(name, attempt):
    total = int(os.environ.get("TOY_BIAS", 0))  # which the key leaves out
    for word in Path(name).read_text().split():
        if word.isdecimal():
            total += int(word)
        elif word != "clock":
            attempt.observe(lambda request, word=word: request.included.append(word))
            total += add_up(word, attempt)
    return total


def build(cache, name, request=ToyRequest, meanwhile=lambda: None):
    """The sum, and the state that the attempt ended in."""
    builds = session.active and session.active.builds
    finish = builds and builds.enter(builds.new("toy", name, name, 1))
    try:
        with Attempt(cache) as attempt:
            if hit := attempt.look_up(lambda: request(name)):
                return hit.result, hit
            meanwhile()
            result = add_up(name, attempt)
            attempt.store(result)
            return result, attempt.state
    finally:
        if finish:
            finish(None, None)


def hold():
    """Stay in the build for as long as there is a file named "hold"."""
    if os.path.exists("hold"):
        print("building", flush=True)
    while os.path.exists("hold"):
        time.sleep(0.01)


if __name__ == "__main__":
    cache = runtime.enable([])
    for name in sys.argv[1:]:
        result, state = build(cache, name, meanwhile=hold)
        print(type(state).__name__, result, flush=True)
