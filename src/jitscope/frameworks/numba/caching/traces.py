"""The trace of a compile, and the stack of compiles that a thread is in."""

from __future__ import annotations

from _thread import _local
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.buildcache import bytecode
from jitscope.frameworks.numba.caching import ownership
from jitscope.frameworks.numba.caching.answers import Answer, Question, Walk
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.frameworks.numba.caching.notices import Notice, Notices
from jitscope.frameworks.numba.caching.origins import Version
from jitscope.frameworks.numba.caching.questions import Attribute, Cell, Global, Source
from jitscope.frameworks.numba.caching.registries import Templates

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish


class Observation(NamedTuple):
    question: Question
    value: Any
    answer: Answer
    is_in_helper: bool  # in one of Numba's, which later builds get as it is, whatever has changed by then


class Trace:
    """The questions of one compile, in order, and those of the helpers that it used."""

    def __init__(self, is_reused: bool = False) -> None:
        self.is_reused = is_reused  # whether it is of one of Numba's helpers, and not of an inner function or an entry
        self.observations: dict[Hashable, Observation] = {}
        self.refusal: str | None = None
        self.objects: dict[int, Any] = {}  # that the answers name, by their identities
        self.read_code: set[CodeType] = set()
        self.walked_code: set[CodeType] = set()
        self.pickles: dict[bytes, Any] = {}  # the objects that its code holds pickles of; see `embedded`
        self.notices: list[Notice] = []  # the warnings of reused helpers, which only their first caller sees
        self._latest: dict[Hashable, Any] = {}  # the value that each question had last
        self._inherited: dict[int, Trace] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.observations or self.notices or self.refusal)

    def refuse_unforeseen(self, function: Any) -> None:
        name = getattr(function, "__qualname__", type(function).__name__)
        self.refuse(f"it reaches `{name}` in a way that cannot be followed")

    def refuse(self, reason: str) -> None:
        """Keep the first reason why no build with this trace can be stored."""
        self.refusal = self.refusal or reason

    def has_asked(self, question: Question) -> bool:
        return question.key in self._latest

    def ask(self, question: Question) -> Any:
        """Put a question as the compiler is about to, and return its value."""
        value = question.ask()
        self.note(question, value)
        return value

    def ask_once(self, question: Question) -> None:
        is_needless = self.refusal and isinstance(question, Walk)
        if not self.has_asked(question) and not is_needless:
            self.ask(question)

    def note(self, question: Question, value: Any) -> None:
        """Add a question that has been put, unless it had this very value last time."""
        key = question.key
        if key in self._latest and self._latest[key] is value:
            return
        answer = question.answer(value)
        self._add(Observation(question, value, answer, self.is_reused), key)
        for follow_up in (*answer.walks, *map(Templates, answer.typed_functions)):
            self.ask_once(follow_up)

    def add(self, observation: Observation) -> None:
        """Add one of a loaded helper's observations."""
        self._add(observation, observation.question.key)

    def _add(self, observation: Observation, key: Hashable) -> None:
        question, value, answer, _ = observation
        self._latest[key] = value
        self.observations.setdefault((key, answer.token, *map(id, answer.objects)), observation)
        for each in answer.objects:
            self.objects[id(each)] = each
        if isinstance(question, Walk):
            self.walked_code.update(answer.code)
        else:
            self.read_code.update(answer.code)
        if answer.refusal:
            self.refuse(answer.refusal)

    def read(self, function: Any) -> None:
        """Ask for all that Numba reads of a function as it turns the bytecode into its own form."""
        code = self.ask(Source(function))
        for reference in bytecode.summarize(code).references:
            self.read_name(function, reference)

    def read_name(self, function: Any, reference: bytecode.Reference) -> None:
        scope, name, attributes = reference
        value = self.ask(Cell(function, name) if scope == "cell" else Global(function, name))
        for attribute in attributes:
            if not isinstance(value, ModuleType):
                break
            value = self.ask(Attribute(value, attribute))

    def inherit(self, helper: Trace) -> None:
        """Take on the questions of a helper, with the answers that they had when it was compiled."""
        if helper is self or id(helper) in self._inherited:
            return
        self._inherited[id(helper)] = helper
        self.observations |= helper.observations
        self._latest |= dict.fromkeys(helper._latest, helper)  # asked, but an array may have changed in place since
        self.objects |= helper.objects
        self.read_code |= helper.read_code
        self.walked_code |= helper.walked_code
        self.pickles |= helper.pickles
        self.notices += [each for each in helper.notices if each not in self.notices]
        if helper.refusal:
            self.refuse(helper.refusal)


@dataclass(eq=False, repr=False)
class Scope:
    """A compile, or a part of one, that is under way."""

    trace: Trace | None  # None in foreign code that a look-up runs again, so that only its result matters
    version: Version | None = None  # if it is a function with entries of its own
    notices: Notices | None = None  # likewise


class Scopes(_local):
    """The scopes that this thread is in, the innermost last."""

    def __init__(self) -> None:
        self.stack: list[Scope] = []
        self.is_apart = False

    @property
    def trace(self) -> Trace | None:
        """Where the compiler's questions go now."""
        return self.stack[-1].trace if self.stack else None

    def open(self, scope: Scope) -> None:
        self.stack.append(scope)

    def close(self, scope: Scope) -> None:
        """End a scope. If it is a helper's, the one around it inherits its trace."""
        del self.stack[self.stack.index(scope) :]
        if scope.version is None and scope.trace is not None and self.trace is not None:
            self.trace.inherit(scope.trace)

    def look_away(self) -> Finish:
        """Leave the compiler's questions out of the trace, until the function that is returned is called."""
        scope = Scope(None)
        self.open(scope)
        return lambda *_: self.close(scope)

    @contextmanager
    def unobserved(self) -> Iterator[None]:
        look_again = self.look_away()
        try:
            yield
        finally:
            look_again(None, None)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Compile as if no other compile were under way, and drop the trace."""
        outer = self.stack, self.is_apart
        self.stack, self.is_apart = [Scope(Trace())], True
        try:
            yield
        finally:
            self.stack, self.is_apart = outer

    def traces(self) -> Iterator[Trace]:
        """The current trace and those that will inherit it."""
        for scope in reversed(self.stack):
            if scope.trace is None:
                return
            yield scope.trace
            if scope.version:
                return

    def knows(self, thing: Any) -> bool:
        """Whether an earlier answer has named an object, so that a look-up will have it too.

        A foreign class comes with the types, which every caller of a helper has met. The store checks that.
        """
        if isinstance(thing, type) and not ownership.is_own_class(thing) and not ownership.is_template(thing):
            return True
        return any(id(thing) in trace.objects for trace in self.traces())

    def has_read(self, code: CodeType) -> bool:
        return any(code in trace.read_code for trace in self.traces())

    def has_walked(self, code: CodeType | None) -> bool:
        return any(code in trace.walked_code for trace in self.traces())

    def can_name(self, value: Any) -> bool:
        """Whether a stored question can hold a value: one that is made of plain data and of known objects."""
        description = Description("an argument")
        description.token(value)
        return not description.refusal and all(map(self.knows, description.objects))

    def can_ask_about(self, key: Any) -> bool:
        """Whether a stored question can be about a function, a class or the like."""
        if key is None or type(key) is str or ownership.address_of(key) or self.knows(key):
            return True
        is_compound = type(key) is tuple or ownership.is_type(key)
        return is_compound and self.can_name(key)
