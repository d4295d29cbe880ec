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
        self.tool = tool
        self.name = name
        self.kind = kind
        self.total = 0  # nanoseconds
        self.runs = 0
        self.judged = 0  # the runs for which it is known whether they changed anything
        self.unchanged = 0
        self.sized = 0  # the runs for which the program's size is known
        self.size_before = 0  # summed over those
        self.size_after = 0
        self.asked_for = False  # a span of the user's, which every recording holds
        self.skip: tuple[str, str] | None = None  # advice with %s for a list of passes, and this one's entry in it

    def add_verdict(self, unchanged: bool | None, before: int | None, after: int | None) -> None:
        """Note what one run did: whether it changed nothing, and the program's size before and after."""
        if before is not None and after is not None:
            self.sized += 1
            self.size_before += before
            self.size_after += after
            unchanged = unchanged and before == after
        if unchanged is not None:
            self.judged += 1
        if unchanged:
            self.unchanged += 1


def owner_of(thing: Any) -> str:
    """The `tool` of a pass that is a class or a function: its package, or "user" for the program's own script."""
    package = (getattr(thing, "__module__", None) or "__main__").partition(".")[0]
    return "user" if package in ("__main__", "__mp_main__") else package.lower()


class Passes:
    """Times the passes of the current build. A pass's time includes its steps, but not inner passes and builds."""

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
        builds = self._builds
        outer = builds.frame
        if outer is None:
            return None
        step = step or (outer.stage, outer.step)
        finish = builds.enter(outer.build, *step) if asked_for else builds.step(*step)
        frame = builds.frame
        if finish is None or frame is None:
            return None
        key = tool, name, skip
        if key not in frame.passes:
            frame.passes[key] = PassRow(tool, name, kind)
        row = frame.row = frame.passes[key]
        row.runs += 1
        row.skip = skip
        row.asked_for = asked_for

        def give_verdict(result: object, error: BaseException | None) -> None:
            if judge and not error:
                row.add_verdict(*self.aside(judge, result))

        return both(finish, give_verdict)

    def add(self, tool: str, name: str, runs: int, ns: int) -> None:
        """List a pass of the current build that the compiler has timed itself."""
        if frame := self._builds.frame:
            row = frame.passes.setdefault((tool, name, None), PassRow(tool, name, "pass"))
            row.runs += runs
            row.total += ns

    def tool(self, tool: str, stage: str, step: str) -> Callable[..., Finish | None]:
        """A `before` callback for a step that is listed among the passes too, such as an external compiler."""

        def before(*_: object, **__: object) -> Finish | None:
            if self.wanted:
                return self.start(tool, step, (stage, step))
            return self._builds.step(stage, step)

        return before

    def apart(self, stage: str, step: str) -> Finish | None:
        """Start a step that is no part of the pass it happens in."""
        finish = self._builds.step(stage, step)
        frame = self._builds.frame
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
