"""The SDFG of a program that another one calls. With these kept, an edit is parsed again only from there to the top."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import dace

from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.request import Request
from jitscope.buildcache.states import Hit
from jitscope.frameworks.dace.caching import graphs, keys, settings, versions
from jitscope.frameworks.dace.caching.sources import DryRun, Sources

if TYPE_CHECKING:
    from jitscope.buildcache.backends import Rule
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.dace.caching.functions import Preprocessed


class NestedCall(NamedTuple):
    """A program that DaCe's parser has come to, within its caller."""

    program: Any
    simplify: bool | None  # None leaves it to the configuration
    extras: dict[str, Any]  # whatever else decides the outermost build, by label

    @property
    def is_kept_simplified(self) -> bool:
        """Whether DaCe simplifies the SDFG as soon as it is parsed, with no other change between the two."""
        by_default = self.simplify is None and dace.Config.get_bool("optimizer", "automatic_simplification")
        return bool((self.simplify or by_default) and self.program.use_explicit_cf and versions.IS_2)


class NestedRequest(Request):
    """A nested program's parse, keyed as an outermost program is. Neither its caller nor its object's name counts."""

    takes_lease = False  # ranks that waited for each other here would parse no sooner

    def __init__(self, rules: Sequence[Rule], call: NestedCall, source: Preprocessed) -> None:
        settings.check_passes()
        self.sources = Sources(rules)
        self.sources.add_root(call.program, source, call.extras | {"the simplify option": call.simplify})
        self.key = keys.of_program("dace sdfg", call.program.f, self.sources.manifest() | settings.parse_manifest())

    def pack(self, result: Any) -> Artifact:
        return Artifact(zlib.compress(graphs.dumps(result), level=1), {})

    def load(self, artifact: Artifact) -> Any:
        return graphs.loads(zlib.decompress(artifact.payload))

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        return graphs.computations(self.load(stored)) == graphs.computations(self.load(fresh))


class NestedAttempt(Attempt[NestedRequest]):
    """Follows DaCe through one nested program: its preprocessor, its parser, and `simplify`."""

    def __init__(self, runtime: Runtime, rules: Sequence[Rule], call: NestedCall) -> None:
        super().__init__(runtime)
        self._rules = rules
        self._call = call
        self._source: Preprocessed | None = None  # between the preprocessor and the look-up
        self._was_looked_up = False

    def preprocessed(self, source: Preprocessed) -> None:
        if self._was_looked_up:
            self.observe(lambda request: request.sources.check_foreseen(source))
        else:
            self._source = source

    def find_sdfg(self, tree: Any) -> Hit[NestedRequest] | None:
        """Look for the SDFG of a tree that is about to be parsed, if that is this program's."""
        source = self._source
        if source is None or source.tree is not tree:
            return None
        self._source = None
        self._was_looked_up = True
        return self.look_up(lambda: NestedRequest(self._rules, self._call, source))

    def finish(self, sdfg: Any) -> bool:
        """Take the SDFG from DaCe's parser, and store it if it is new. Returns whether it is simplified now."""
        if isinstance(self.state, Hit):
            return self._call.is_kept_simplified
        if not self.is_building:
            return False
        if self._call.is_kept_simplified:  # as `DaceProgram._parse` would, next
            sdfg.using_explicit_control_flow = True
            sdfg.reset_cfg_list()
            sdfg.simplify(validate=False)
        self.store(sdfg)
        return self._call.is_kept_simplified


def pass_on_globals(skipped: Sequence[DryRun]) -> None:
    """Do what the skipped parses would have: DaCe gives each callee its caller's globals, for good."""
    for each in skipped:
        if each.inherited:
            each.parse.program.global_vars = each.inherited | each.parse.program.global_vars
