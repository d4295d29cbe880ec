"""A trace in the form that is stored and compared: its questions as pickles, and its answers as digests."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import Any

from jitscope.buildcache.manifest import Manifest, digest
from jitscope.frameworks.numba.caching.pickling import Pickler, Table, Unpickler
from jitscope.frameworks.numba.caching.traces import Observation
from jitscope.recorder.faults import is_interruption


class Listing:
    """The answers so far, with their objects as numbers. It starts with what is known before the compile."""

    def __init__(self, arguments: Iterable[Any], known: Iterable[Observation]) -> None:
        self.table = Table()
        self.observations: list[Observation] = []
        self.digests: list[str] = []
        self.inputs: Manifest = {}
        for argument in arguments:  # so that a loaded signature has the very types that were asked for
            self.table.add(argument)
        for observation in known:
            self.add(observation)

    def add(self, observation: Observation) -> str:
        """Returns the digest of its answer, which is empty if nothing foreign had a say."""
        answer = observation.answer
        numbers = [self.table.add(each) for each in answer.objects]
        self.observations.append(observation)
        self.digests.append(digest(answer.token, str(numbers)) if answer.token else "")
        for label, each in answer.inputs.items():
            self.inputs.setdefault(label, each)
        return self.digests[-1]

    def write(self, observations: Iterable[Observation]) -> bytes:
        """Add a compile's observations, and return their questions. Each may only name objects from before it."""
        file = io.BytesIO()
        pickler = Pickler(file, self.table)
        for observation in observations:
            pickler.dump((observation.question, observation.is_in_helper))
            self.add(observation)
        return file.getvalue()

    def ask_again(self, questions: bytes) -> Iterator[Observation]:
        """Put written questions one by one. The caller adds each observation before it takes the next.

        It ends early at a question that makes no sense here, as when one of the program's types no longer loads.
        """
        unpickler = Unpickler(io.BytesIO(questions), self.table)
        while True:
            try:
                question, is_in_helper = unpickler.load()
            except Exception as error:
                if is_interruption(error):
                    raise
                return
            value = question.ask()
            yield Observation(question, value, question.answer(value), is_in_helper)
