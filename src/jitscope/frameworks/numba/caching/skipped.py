"""Does the compiles that hits have skipped, when their by-products turn out to be needed after all.

One is what `inspect_types` and `parallel_diagnostics` show. The other is Numba's helpers: if a setting or a value
changes, plain Numba goes on using those that it has compiled. So they are made the old way, before anything else is.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Hashable, Iterable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from jitscope.buildcache import reporting
from jitscope.frameworks.numba.caching import ownership
from jitscope.frameworks.numba.caching.answers import Walk
from jitscope.frameworks.numba.caching.questions import Attribute, Read
from jitscope.frameworks.numba.caching.registries import AttributeTemplates

if TYPE_CHECKING:
    from pathlib import Path

    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.numba.caching.environment import Environment
    from jitscope.frameworks.numba.caching.subjects import Subject
    from jitscope.frameworks.numba.caching.traces import Observation, Scopes


class SkippedCompile:
    """A hit, with all that it takes to do its compile later. Calling it gives the result of that."""

    def __init__(
        self, subject: Subject, flags: Any, seen: list[Observation], environment: Environment, scopes: Scopes
    ) -> None:
        self._era = environment.era
        self._subject = replace(subject, owner=None)  # a dispatcher is never freed if one of its results holds it
        self._compiling = getattr(subject.owner, "_compiling_counter", nullcontext())  # which recursion looks for
        self._flags = flags
        self._values = [(question, value) for question, value, _, _ in seen if isinstance(question, Read)]
        self._helpers_values = [(each.question, each.value) for each in seen if _is_read_by_helper(each)]
        self._environment = environment
        self._scopes = scopes
        self._result: Any = None

    def is_due(self) -> bool:
        """Whether a compile would now make Numba's helpers otherwise than this one would have."""
        has_value_changed = any(question.ask() is not old for question, old in self._helpers_values)
        return has_value_changed or self._era is not self._environment.era

    def __call__(self) -> Any:
        with global_compiler_lock:
            if self._result is None:
                self._result = self._compile()
        return self._result

    def _compile(self) -> Any:
        """Other threads can see the old values meanwhile."""
        with ExitStack() as undo:
            for question, old in self._values:
                current = question.ask()
                if current is not old:
                    undo.callback(question.bind, current)
                    question.bind(old)
            undo.enter_context(self._environment.as_in(self._era))
            undo.enter_context(self._scopes.apart())
            undo.enter_context(warnings.catch_warnings(action="ignore"))  # the hit has shown them
            undo.enter_context(self._compiling)
            result = self._subject.compile(self._flags)
        if result.entry_point:
            cpu_target.target_context.remove_user_function(result.entry_point)
        return result


class Skipped:
    """The hits of this process."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Oldest first. Each lives for as long as its result.
        self._compiles: weakref.WeakKeyDictionary[SkippedCompile, None] = weakref.WeakKeyDictionary()
        # For the questions within Numba's helpers: the first token, and the entry if it came from a hit.
        self._first_answers: dict[Hashable, tuple[str, Path | None]] = {}

    def add(self, skipped: SkippedCompile) -> None:
        self._compiles[skipped] = None

    def catch_up(self) -> None:
        """Do the compiles that are due."""
        for skipped in [each for each in self._compiles if each.is_due()]:
            self._compiles.pop(skipped, None)
            # If the program has changed too much for it, the hit stands all the same.
            with reporting.step("compiling what a hit skipped"), suppress(Exception):
                skipped()

    # What Numba's helpers keep

    def differs_from_helper(self, observation: Observation) -> bool:
        """Whether an earlier build has put another answer to its question into a helper."""
        if not _is_kept_by_helper(observation) or observation.question.key not in self._first_answers:
            return False
        first, _ = self._first_answers[observation.question.key]
        return first != observation.answer.token

    def note_helpers(self, observations: Iterable[Observation], entry: Path | None) -> None:
        """Take the observations of a compile, or those of a hit on `entry`. Warn of changes that came too late."""
        for observation in filter(_is_kept_by_helper, observations):
            question, answer = observation.question, observation.answer
            _, first_entry = self._first_answers.setdefault(question.key, (answer.token, entry))
            if first_entry and self.differs_from_helper(observation):
                fate = "The entry is withdrawn, so the next run is exact."
                if not self._runtime.withdraw(first_entry):
                    fate = "For an exact run, switch the cache off, or give it a folder that it can write to."
                self._runtime.warn(
                    "cache-changed-late",
                    f"One of Numba's helpers uses {question.label}, which has changed since a build with that helper "
                    "was loaded from the cache. Builds from here on see the change, where plain Numba may not. " + fate,
                )


def _is_read_by_helper(observation: Observation) -> bool:
    """Whether it is one of the program's values, as `getattr` of a module gives to a helper."""
    question = observation.question
    if not observation.is_in_helper or not isinstance(question, Attribute):
        return False
    return not ownership.is_own_module(question.module.__name__)


def _is_kept_by_helper(observation: Observation) -> bool:
    """Templates and lowerings are left out: programs add those all the time, for types that no helper has met."""
    return observation.is_in_helper and isinstance(observation.question, (Read, Walk, AttributeTemplates))
