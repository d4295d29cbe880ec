"""The JSON report."""

from __future__ import annotations

import json

from jitscope.model.recording import Recording, public


def render(recording: Recording) -> str:
    return json.dumps(public(recording) | {"passes": public(recording.passes)}, indent=2) + "\n"
