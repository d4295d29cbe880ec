"""What the cache needs to know of one Numba compile: its key, its entry, and how to load that."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import compiler, types

from jitscope.buildcache.manifest import UNNAMED, Input, Manifest, UntrackableError, changes, digest, digest_of
from jitscope.buildcache.request import Key, Request, UnusableEntryError
from jitscope.buildcache.store import Artifact
from jitscope.frameworks.numba.caching import embedded, environment, libraries, origins, ownership, results
from jitscope.frameworks.numba.caching.answers import Answer, Question, Walk, described
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.frameworks.numba.caching.pickling import Pickler, Table, Unpickler
from jitscope.frameworks.numba.caching.questions import Lines, Raised, Source
from jitscope.frameworks.numba.caching.traces import Observation, Trace
from jitscope.model.causes import statement
from jitscope.recorder.faults import is_interruption

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.notices import Notice, Notices
    from jitscope.frameworks.numba.caching.skipped import Skipped
    from jitscope.frameworks.numba.caching.subjects import Subject
    from jitscope.frameworks.numba.caching.traces import Scopes


class Process(NamedTuple):
    """The state that all the compiles of a process share."""

    scopes: Scopes
    environment: environment.Environment
    skipped: Skipped


class _Payload(NamedTuple):
    modules: list[str]  # of Numba, whose constants count
    answers: list[str]  # the digest of each, starting with those that are known before the build
    questions: bytes  # the others' questions, pickled one after the other
    code: libraries.Code
    parts: bytes


@dataclass(frozen=True, eq=False)
class _Given(Question):
    """What Numba is given to compile. Every trace starts with this."""

    subject: Subject

    def ask(self) -> None:
        return None

    def answer(self, value: None) -> Answer:
        subject = self.subject
        description = Description("an argument")
        description.objects.append(subject.owner)
        token = description.tokens(subject.function, subject.arguments, subject.return_type)
        options = description.tokens(subject.locals, subject.pipeline)
        if subject.pipeline is not compiler.Compiler:
            description.to_walk.append(subject.pipeline)
        return described(description, token, {f"the locals and the pipeline of {subject.name}": Input(digest(options))})


class _Listing:
    """A trace's answers in the form that is stored and compared, with their objects as numbers."""

    def __init__(self, observations: list[Observation]) -> None:
        self.table = Table()
        self.observations: list[Observation] = []
        self.digests: list[str] = []
        self.inputs: Manifest = {}
        for observation in observations:
            self.add(observation)

    def add(self, observation: Observation) -> str:
        answer = observation.answer
        numbers = [self.table.add(each) for each in answer.objects]
        self.observations.append(observation)
        self.digests.append(digest(answer.token, str(numbers)) if answer.token else "")
        for label, each in answer.inputs.items():
            self.inputs.setdefault(label, each)
        return self.digests[-1]


def _ask_next(questions: Unpickler) -> Observation | None:
    """None if the question makes no sense in this process, as when one of the program's types no longer loads."""
    try:
        question, is_in_helper = questions.load()
    except Exception as error:
        if is_interruption(error):
            raise
        return None
    value = question.ask()
    return Observation(question, value, question.answer(value), is_in_helper)


class NumbaRequest(Request):
    """A compile of one signature, which fills `trace`. Its result is Numba's `CompileResult`."""

    def __init__(
        self, subject: Subject, trace: Trace, version: origins.Version, notices: Notices, process: Process
    ) -> None:
        self.flags = subject.flags()
        self.notices_to_show: list[Notice] = []  # on a hit
        # Numba does not remember most failures. Asking again for each entry, at each depth of a call, would never end.
        self.is_bound_to_fail = False
        self._subject = subject
        self._trace = trace
        self._version = version
        self._notices = notices
        self._process = process

        given = self._start_trace()
        self._known = list(trace.observations.values())
        self._listing = _Listing(self._known)  # of the latest look-up, or of the compile
        self._modules: list[str] = []
        flags = {name: value for name, value in self.flags.values().items() if name != "inline"}
        self._flags = environment.options("flag ", flags)
        manifest = self._listing.inputs | self._flags | process.environment.manifest
        self.key = Key("numba", subject.name, digest(subject.kind, given.token), manifest)

    def _start_trace(self) -> Answer:
        """Ask what can be asked before anything is compiled. Returns the answer about the function and its types."""
        trace, function = self._trace, self._subject.function
        trace.ask(_Given(self._subject))
        if not ownership.is_own_function(function):
            trace.read(function)
        for extension in self._process.environment.extensions:
            trace.ask(Walk(extension))
        if self.flags.force_pyobject:
            trace.refuse("it uses object mode")
        return next(iter(trace.observations.values())).answer

    @property
    def observations(self) -> list[Observation]:
        return self._listing.observations

    def _manifest(self) -> Manifest:
        """What the listing adds to the key."""
        rest = Input(digest(*filter(None, self._listing.digests)), "a type, an extension or a callee")
        return self._listing.inputs | self._process.environment.constants(self._modules) | {UNNAMED: rest}

    def _name_version(self, pickles: Iterable[bytes]) -> None:
        """Tell the callers what they link. Builds that are otherwise equal may differ in their embedded pickles."""
        answers = filter(None, self._listing.digests)
        options = {f"the options of {self.key.name}": Input(digest_of(self._flags))}
        self._version.identity = digest(self.key.slot, digest_of(self.key.manifest), *answers, *sorted(pickles))
        self._version.inputs = self._listing.inputs | options

    # Looking up

    def discovered(self, artifact: Artifact) -> Manifest:
        """Ask an entry's questions again, up to the first other answer.

        Until then a compile would ask just the same, so no overload is run that it would not run.
        """
        if self.is_bound_to_fail:
            return {}
        payload = pickle.loads(artifact.payload)
        self._modules = payload.modules
        self._listing = listing = _Listing(self._known)
        if listing.digests != payload.answers[: len(self._known)]:
            return {}
        self._process.environment.constants(payload.modules)
        questions = Unpickler(io.BytesIO(payload.questions), listing.table)
        with self._process.scopes.unobserved():
            for expected in payload.answers[len(self._known) :]:
                observation = _ask_next(questions)
                if observation is None:
                    return {}
                is_same = listing.add(observation) == expected and not observation.answer.refusal
                if not is_same or self._process.skipped.differs_from_helper(observation):
                    self.is_bound_to_fail = isinstance(observation.value, Raised)
                    return {}
        return self._manifest()

    def load(self, artifact: Artifact) -> results.LoadedResult:
        payload = pickle.loads(artifact.payload)
        parts = self._listing.table.loads(payload.parts)
        if not embedded.can_bind(parts.pickles):
            raise UnusableEntryError(statement("its entry holds classes or lines of another build"))
        library = libraries.load(payload.code)
        origins.mark(library, self._version)
        embedded.bind(parts.pickles)
        result = results.rebuild(parts, library, self._subject.function)
        self._subject.use_options_up()
        self._name_version(parts.pickles)
        self.notices_to_show = parts.notices
        return result

    # Storing

    def pack(self, result: Any) -> Artifact:
        trace = self._trace
        if trace.refusal:
            raise UntrackableError(trace.refusal)
        if result.objectmode or result.lifted:
            raise UntrackableError("it uses object mode")
        self._check_walks()
        if self._notices.given or self.flags.debuginfo:
            self._add_lines()
        questions = self._list_trace()
        code = libraries.pack(result.library)

        self._name_version(trace.pickles)
        if isinstance(result.signature.return_type, types.Generator):  # whose callers can be stored
            raise UntrackableError("it is a generator, which Numba cannot call from new code once it has been stored")

        table = self._listing.table
        parts = results.Parts(
            descriptor=results.descriptor_of(result),
            signature=result.signature,
            constants=results.constants_of(code),
            pickles=embedded.movable(trace.pickles, table),
            notices=self._notices.to_store(trace.notices),
        )
        self._modules = self._process.environment.modules()
        payload = _Payload(self._modules, self._listing.digests, questions, code, table.dumps(parts))
        signature = ", ".join(map(str, self._subject.arguments))
        return Artifact(pickle.dumps(payload), {"signature": f"({signature})"})

    def built_with(self, artifact: Artifact) -> Manifest:
        return self._manifest()

    def _check_walks(self) -> None:
        """Code that has changed what it can reach, such as by keeping count, would not do so on a hit."""
        for question, value, answer, _ in self._trace.observations.values():
            if not isinstance(question, Walk):
                continue
            now = question.answer(value)
            if now.token != answer.token:
                changed = changes(dict(answer.inputs), dict(now.inputs))
                what = changed[0] if changed else f"{question.label} changed"
                raise UntrackableError(f"{what} during the build, or since a helper was compiled with it")

    def _add_lines(self) -> None:
        for question, *_ in list(self._trace.observations.values()):
            if isinstance(question, Source):
                self._trace.ask_once(Lines(question.function))

    def _list_trace(self) -> bytes:
        """List the compile's answers, and return its questions. Each may only name objects from before it."""
        self._listing = listing = _Listing(self._known)
        file = io.BytesIO()
        pickler = Pickler(file, listing.table)
        for observation in list(self._trace.observations.values())[len(self._known) :]:
            pickler.dump((observation.question, observation.is_in_helper))
            listing.add(observation)
        return file.getvalue()

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        first, second = (libraries.normalized_ir(pickle.loads(each.payload).code) for each in (stored, fresh))
        return first == second
