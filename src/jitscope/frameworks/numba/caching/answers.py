"""What a question and its answer are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType, MappingProxyType
from typing import Any, NamedTuple

from jitscope.buildcache.manifest import Input, digest, digest_of
from jitscope.buildcache.packages import full_name, shortened
from jitscope.frameworks.numba.caching import ownership
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.frameworks.numba.caching.walks import CodeWalker


class Answer(NamedTuple):
    """What the compiler got, in terms that are the same in any process where it would get the same."""

    token: str = ""  # empty if nothing foreign had a say
    objects: Sequence[Any] = ()  # the functions, classes and modules that it names. Later questions may be about them.
    inputs: Mapping[str, Input] = MappingProxyType({})  # for explaining a miss
    walks: Sequence[Walk] = ()  # of the code in it that the compiler may run unobserved
    typed_functions: Sequence[Any] = ()  # whose templates the compiler now has without looking them up
    code: Sequence[CodeType] = ()  # that it accounts for
    refusal: str | None = None


NOTHING = Answer()


class Question(ABC):
    """Something that a compile finds out from the program. It can be pickled, given the objects of earlier answers."""

    @property
    def label(self) -> str:
        """What it is about, for messages."""
        return "an input"

    @property
    def key(self) -> Hashable:
        """What its repeats within one process are known by."""
        return type(self), *vars(self).values()

    @abstractmethod
    def ask(self) -> Any:
        """Find it out as the compiler would, with the same effects."""

    @abstractmethod
    def answer(self, value: Any) -> Answer:
        """Describe what was found."""


def described(description: Description, token: str, inputs: Mapping[str, Input] | None = None) -> Answer:
    """The answer whose tokens came from a description."""
    return Answer(
        token=token,
        objects=description.objects,
        inputs=inputs or {},
        walks=[Walk((each,)) for each in description.to_walk],
        typed_functions=description.typed_functions,
        refusal=description.refusal,
    )


@dataclass(eq=False, repr=False)
class Walk(Question):
    """All that some foreign code can reach. The first of the roots is that code, and the others are handed to it."""

    roots: tuple[Any, ...]

    @property
    def key(self) -> Hashable:
        return Walk, *map(id, self.roots)

    @property
    def label(self) -> str:
        root = self.roots[0]
        if ownership.is_template(root) or not hasattr(root, "__qualname__"):
            return "an extension"
        return f"the extension {shortened(full_name(root))}"

    def ask(self) -> None:
        return None

    def answer(self, value: None) -> Answer:
        walker = CodeWalker()
        with walker.mode(running=True, where=self.label):
            roots = walker.tokens(*self.roots)
        walker.finish()
        return Answer(
            token=digest(roots, digest_of(walker.manifest)),
            objects=[*walker.subjects.values(), *walker.mentioned],
            inputs=walker.manifest,
            code=list(walker.code),
            refusal=walker.refusal,
        )
