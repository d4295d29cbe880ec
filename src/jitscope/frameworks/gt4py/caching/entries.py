"""What the entries of parsed stencils, of their fields and of their SDFGs have in common."""

from __future__ import annotations

import pickle
from typing import Any

from jitscope.buildcache import reporting
from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import Manifest, digest
from jitscope.buildcache.pickles import pickled
from jitscope.buildcache.request import Key, Request


class PickledRequest(Request):
    """A result that is stored as a pickle. The manifest pins the classes that it names."""

    takes_lease = False  # waiting for another process would take as long as doing the work

    def pack(self, result: Any) -> Artifact:
        return Artifact(pickled(result), {})

    def load(self, artifact: Artifact) -> Any:
        return pickle.loads(artifact.payload)

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        return bool(self.essence(pickle.loads(stored.payload)) == self.essence(pickle.loads(fresh.payload)))

    def essence(self, result: Any) -> Any:
        """What two builds with the same inputs agree on."""
        return result


def key_for(builder: Any, part: str, manifest: Manifest) -> Key:
    """The key of one part of a stencil's build, such as its "gtir"."""
    options = builder.options
    slot = digest("gt4py", part, options.qualified_name, builder.backend.name)
    return Key("gt4py", f"{options.name} ({part})", slot, manifest)


def is_reported(builder: Any) -> bool:
    """Whether an attempt for this stencil is to report its outcome to the build that the thread is in.

    That is so if the stencil is made for a DaCe program to inline. One that is compiled has the outcome of its
    compile. After a miss or a refusal, no later part may turn the build into a hit.
    """
    build = reporting.current_build()
    if build is None or build.framework != "gt4py" or not build.uncompiled:
        return False
    is_settled = build.ours and build.cache != "hit"
    return builder.backend.name.startswith("dace") and not is_settled
