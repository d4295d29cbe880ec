"""Starts the recorder in each Python process that has this folder on PYTHONPATH, then steps aside.

Any interpreter may run this file, also an old one or one that does not have jitscope installed.
"""

import os
import sys


def _import_jitscope(folder):  # type: (str) -> None
    """Load the package from beside this file, without putting its neighbours on sys.path."""
    if "jitscope" not in sys.modules:
        machinery = sys.modules["_frozen_importlib_external"]
        spec = machinery.spec_from_file_location("jitscope", os.path.join(folder, "__init__.py"))
        module = sys.modules["jitscope"] = sys.modules["_frozen_importlib"].module_from_spec(spec)
        spec.loader.exec_module(module)


def _start(here):  # type: (str) -> None
    entries = os.environ.get("JITSCOPE_LOGS", "").split(os.pathsep)
    folders = [entry.replace("%3A", os.pathsep).replace("%25", "%") for entry in entries if entry]
    if not folders:
        return
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            raise RuntimeError("it is Python " + sys.version.split()[0] + ", and jitscope needs 3.11 or later")
        _import_jitscope(os.path.dirname(os.path.dirname(here)))
        from jitscope.frameworks import FRAMEWORKS
        from jitscope.model.vocabulary import CACHE, CUDA, VERIFY
        from jitscope.recorder.session import join

        for folder in folders:
            session = join(folder, FRAMEWORKS)
            if session.wants(CUDA):
                from jitscope.frameworks.cupti.adapter import start

                start(session)
            if os.path.exists(os.path.join(folder, CACHE)):
                from jitscope.buildcache.start import when_needed

                when_needed(FRAMEWORKS, os.path.exists(os.path.join(folder, VERIFY)))
    except Exception as error:
        for folder in folders:
            try:
                with open(os.path.join(folder, str(os.getpid()) + ".failed"), "w") as note:
                    note.write(sys.executable + ": " + str(error))
            except (OSError, IOError):  # noqa: UP024
                pass


def _main():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    _start(here)
    # Give way to the sitecustomize that this one hid, if there is one.
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _main()
