"""Says in the user's terms why GT4Py built a stencil again."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any, NamedTuple

from jitscope.model import vocabulary
from jitscope.model.causes import LISTED, Cause, Explanation, statement
from jitscope.recorder.changes import changed_values
from jitscope.recorder.values import describe_value

FORCED = statement("rebuild=True")
STALE = statement("its source, externals or options differ from those it was cached with")
OTHER_DOMAIN = statement("its SDFG had not been fitted to this origin and domain")

_ANEW = statement("stencil defined anew on each call")
_OTHER_GLOBALS = statement("a global or a function that it uses changed")

_MAX_HISTORY = 64
_OPTIONS = ("name", "format_source", "literal_float_precision", "literal_int_precision")


class Variant(NamedTuple):
    """One build of a stencil."""

    settings: dict[str, str]
    identifier: str  # the backend, and GT4Py's own fingerprint


def settings_of(builder: Any) -> dict[str, str]:
    """What a stencil is specialised for, in the user's terms."""
    options = builder.options
    chosen = {"backend": builder.backend.name, **options.backend_opts, **builder.externals, **builder.dtypes}
    chosen |= {name: getattr(options, name, None) for name in _OPTIONS}
    described = {getattr(name, "__name__", str(name)): describe_value(value) for name, value in chosen.items()}
    if "oir_pipeline" in chosen:
        steps = getattr(chosen["oir_pipeline"], "steps", ())
        described["oir_pipeline"] = f"{len(steps)} passes"
    return described


class History:
    """The latest variants of each stencil."""

    def __init__(self) -> None:
        self._variants: dict[str, deque[Variant]] = defaultdict(lambda: deque(maxlen=_MAX_HISTORY))

    def explain(self, unit: str, now: Variant) -> Explanation | None:
        """Note a build, and say why it is not the first."""
        earlier = list(self._variants[unit])
        self._variants[unit].append(now)
        if not earlier:
            return None
        if any(old.identifier == now.identifier for old in earlier):
            return _ANEW, vocabulary.REDEFINED

        changes = min((changed_values(old.settings, now.settings) for old in reversed(earlier)), key=len)
        cause = Cause(LISTED, details=changes) if changes else _OTHER_GLOBALS
        is_known_backend = any(old.settings["backend"] == now.settings["backend"] for old in earlier)
        return cause, vocabulary.SOURCE if is_known_backend else vocabulary.OPTIONS


def has_other_versions(builder: Any) -> bool:
    """Whether GT4Py's cache folder holds this stencil under another fingerprint."""
    path = builder.module_path
    stem = path.stem.rpartition("_")[0]
    return any(other != path for other in path.parent.glob(f"{stem}_*.py"))


def has_other_sdfgs(builder: Any) -> bool:
    """The same for a stencil that is only inlined, and so leaves SDFGs there instead of a module."""
    path = builder.module_path
    stem = path.stem.rpartition("_")[0]
    return any(not other.name.startswith(path.stem) for other in path.parent.glob(f"{stem}_*.sdfg*"))
