"""The ways a process ends or multiplies without running its exit handlers."""

from __future__ import annotations

from jitscope.recorder.hooks import Hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jitscope.recorder.session import Session


def install(session: Session) -> Hooks:
    hooks = Hooks(session, "Python")
    measures = "the last calls of some processes"

    def abrupt(*_: object, **__: object) -> None:
        session.settle()
        session.mark_end(complete=False)

    def orderly(*_: object, **__: object) -> None:
        session.settle()
        session.mark_end(complete=True)

    def process_body(*_: object, **__: object) -> Callable[..., None]:
        return orderly

    def pool_worker(_: object, results: Any, *__: object, **___: object) -> None:
        # Leaving `with Pool()` kills the workers, so each task's calls are written before its result is sent.
        session.mark_worker()
        results.put = hooks.hook(results.put, lambda *_: session.checkpoint())

    def task_done(*_: object, **__: object) -> None:
        # An executor's workers may outlive the recording, as joblib's do.
        session.mark_worker()
        session.checkpoint()

    for executor in ("concurrent.futures.process", "joblib.externals.loky.process_executor", "loky.process_executor"):
        hooks.wrap(f"{executor}:_sendback_result", measures, task_done, optional=True)
    hooks.wrap("os:_exit", measures, abrupt)
    hooks.wrap("os:execv", measures, orderly)
    hooks.wrap("os:execve", measures, orderly)
    hooks.wrap("multiprocessing.process:BaseProcess._bootstrap", measures, process_body)
    hooks.wrap("multiprocessing.pool:worker", measures, pool_worker)
    return hooks
