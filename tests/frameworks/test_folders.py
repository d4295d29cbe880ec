"""What a framework's folder declares is read without the framework, and only when it is needed."""

import sys
from pathlib import Path

import jitscope
from jitscope.analysis import advice
from jitscope.frameworks import FRAMEWORKS
from jitscope.recorder import traits

FOLDERS = Path(jitscope.__file__).parent / "frameworks"
RECORDING = Path(__file__).parents[1] / "store/format-1/run.db"
MODULES = {framework.module for framework in FRAMEWORKS}


def packages_among(modules):
    return {name.partition(".")[0] for name in modules}


def folders_among(modules):
    return [name for name in modules if name.startswith("jitscope.frameworks.")]


def test_a_report_gives_advice_without_importing_a_framework_or_its_folder(sandbox):
    source = f"""
        import runpy, sys
        sys.argv = ["jitscope", "report", {str(RECORDING)!r}, "--format", "json"]
        try:
            runpy.run_module("jitscope", run_name="__main__")
        finally:
            print(*sys.modules, file=sys.stderr)
    """
    done = sandbox.python(source)
    assert advice.for_framework("numba").every_rank in done.stdout
    assert packages_among(done.stderr.split()) & MODULES == set()
    assert folders_among(done.stderr.split()) == []


def test_a_recorded_process_starts_without_loading_a_folder(sandbox):
    loaded = sandbox.profile("import sys; print(*sys.modules)", "--cache").stdout.split()
    assert "jitscope.frameworks" in loaded
    assert folders_among(loaded) == []


def test_traits_are_read_without_importing_a_framework(sandbox):
    code = "import sys; from jitscope.recorder import traits; traits.by_framework(); print(*sys.modules)"
    loaded = sandbox.call([sys.executable, "-c", code]).stdout.split()
    assert len(folders_among(loaded)) == len(FRAMEWORKS)
    assert packages_among(loaded) & MODULES == set()


def test_each_folder_holds_what_it_declares():
    for framework in FRAMEWORKS:
        folder = FOLDERS / framework.module
        declared = traits.by_framework()[framework.module]
        assert (folder / "arrays.py").exists() == bool(declared.arrays_after), framework.title
        assert (folder / "caching/__init__.py").exists() == framework.cached, framework.title
        has_advice = framework.module in {name.partition("-")[0] for name in advice.declared()}
        assert (folder / "advice.toml").exists() == has_advice, framework.title
