"""The attempts that are under way on a thread."""

from __future__ import annotations

from _thread import _local
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jitscope.buildcache.states import Failed
from jitscope.frameworks.dace.caching.sources import dry_run

if TYPE_CHECKING:
    from jitscope.frameworks.dace.caching.nested import NestedAttempt
    from jitscope.frameworks.dace.caching.pipelines import PipelineAttempt
    from jitscope.frameworks.dace.caching.programs import ProgramAttempt


class Following(_local):
    """One build's attempt, and those of the nested programs that its parse has got to."""

    attempt: ProgramAttempt | PipelineAttempt | None = None
    nested: tuple[NestedAttempt, ...] = ()  # the innermost last
    is_parsing = False  # whether DaCe's parser is at work, so that a program that comes up is a nested one

    @property
    def attempts(self) -> list[ProgramAttempt | PipelineAttempt | NestedAttempt]:
        outermost = [self.attempt] if self.attempt else []
        return [*outermost, *self.nested]

    @contextmanager
    def build(self, attempt: ProgramAttempt | PipelineAttempt) -> Iterator[None]:
        """Follow a new build. One may begin within another: the preprocessor and callbacks run the user's code."""
        outer = self.attempt, self.nested, self.is_parsing, dry_run.results
        self.attempt, self.nested, self.is_parsing, dry_run.results = attempt, (), False, None
        try:
            yield
        finally:
            self.attempt, self.nested, self.is_parsing, dry_run.results = outer
            attempt.end()

    @contextmanager
    def nested_program(self, attempt: NestedAttempt) -> Iterator[None]:
        outer = self.nested
        self.nested = (*outer, attempt)
        try:
            yield
        finally:
            self.nested = outer
            attempt.end()
            if isinstance(attempt.state, Failed):  # what a hook has missed of it is missing from its callers too
                for caller in self.attempts:
                    caller.refuse(attempt.state.reason)

    @contextmanager
    def parser(self) -> Iterator[None]:
        was_parsing, self.is_parsing = self.is_parsing, True
        try:
            yield
        finally:
            self.is_parsing = was_parsing
