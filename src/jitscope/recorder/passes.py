"""Compiler passes within a build: their runs, own time, and what they changed."""

from __future__ import annotations

from jitscope.recorder.builds import both

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jitscope.recorder.builds import Builds, Finish

    # Given a pass's result: whether it changed nothing, and the program's size before and after. None is unknown.
    Judge = Callable[[Any], tuple[bool | None, int | None, int | None]]


class PassRow:
    """The runs of one pass, in one stretch of a build, that the same option would skip.

    Its attributes are logged as they are.
    """

    def __init__(self, tool: str, name: str, kind: str) -> None:
        self.tool, self.name, self.kind = tool, name, kind
        self.total = self.runs = 0
        self.judged = self.unchanged = 0
        self.sized = self.size_before = self.size_after = 0
        self.asked_for = False  # a span of the user's, which every recording holds
        self.skip: tuple[str, str] | None = None  # advice with %s for a list of passes, and this one's entry in it

    def add_verdict(self, unchanged: bool | None, before: int | None, after: int | None) -> None:
        if before is not None and after is not None:
            self.sized, self.size_before, self.size_after = (
                self.sized + 1,
                self.size_before + before,
                self.size_after + after,
            )
            unchanged = unchanged and before == after
        if unchanged is not None:
            self.judged, self.unchanged = self.judged + 1, self.unchanged + unchanged


def owner_of(thing: Any) -> str:
    """The `tool` of a pass that is a class or a function: its package, or "user" for the program's own script."""
    package = (getattr(thing, "__module__", None) or "__main__").partition(".")[0]
    return "user" if package in ("__main__", "__mp_main__") else package.lower()


class Passes:
    """A pass's time includes the steps that it runs, but not the passes and builds."""

    def __init__(self, builds: Builds) -> None:
        self.wanted = False
        self._builds = builds

    def start(
        self,
        tool: str,
        name: str,
        step: tuple[str, str] | None = None,
        kind: str = "pass",
        judge: Judge | None = None,
        skip: tuple[str, str] | None = None,
        asked_for: bool = False,
    ) -> Finish | None:
        """Start a run in the current build, if there is one. Without `step`, it is part of the current step."""
        builds, outer = self._builds, self._builds.frame
        if outer is None:
            return None
        step = step or (outer.stage, outer.step)
        finish = builds.enter(outer.build, *step) if asked_for else builds.step(*step)
        frame = builds.frame
        if finish is None or frame is None:
            return None
        row = frame.row = frame.passes.get((tool, name, skip)) or PassRow(tool, name, kind)
        frame.passes[tool, name, skip] = row
        row.runs += 1
        row.skip, row.asked_for = skip, asked_for

        def give_verdict(result: object, error: BaseException | None) -> None:
            if judge and not error:
                row.add_verdict(*self.aside(judge, result))

        return both(finish, give_verdict)

    def add(self, tool: str, name: str, runs: int, ns: int) -> None:
        """List a pass of the current build that the compiler has timed itself."""
        if frame := self._builds.frame:
            row = frame.passes.setdefault((tool, name, None), PassRow(tool, name, "pass"))
            row.runs, row.total = row.runs + runs, row.total + ns

    def tool(self, tool: str, stage: str, step: str) -> Callable[..., Finish | None]:
        """A `before` callback for a step that is listed among the passes too, such as an external compiler."""
        return lambda *_, **__: self.start(tool, step, (stage, step)) if self.wanted else self._builds.step(stage, step)

    def apart(self, stage: str, step: str) -> Finish | None:
        """Start a step that is no part of the pass it happens in."""
        finish, frame = self._builds.step(stage, step), self._builds.frame
        if finish and frame:
            frame.row = None
        return finish

    def aside(self, function: Callable[..., Any], *args: object) -> Any:
        """Look at the program under compilation, without that counting as build time."""
        resume = self._builds.wait()
        try:
            return function(*args)
        finally:
            resume(None, None)
