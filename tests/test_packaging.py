"""The wheel works outside the checkout, also when it was built without a C compiler."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import jitscope

PROJECT = Path(__file__).parents[1]


@pytest.mark.parametrize("compiler", ["cc", "no-such-compiler"])
def test_a_wheel_built_from_the_source_archive_records_a_program(sandbox, compiler):
    source = sandbox.folder / "source"
    shutil.copytree(PROJECT / "src", source / "src", ignore=shutil.ignore_patterns("*.so", "*.egg-info", "*.pyc"))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, source)
    built = sandbox.call([sys.executable, "-m", "build", "--no-isolation", "-o", "dist", "source"], CC=compiler)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(sandbox.folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(sandbox.folder / "site")
        assert "jitscope.pth," in wheel.read(f"jitscope-{jitscope.__version__}.dist-info/RECORD").decode()
    reading = "import site, sys; site.addsitedir('site'); print(sys.modules['jitscope.buildcache.switch'].__file__)"
    started = sandbox.call([sys.executable, "-S", "-c", reading], JITSCOPE_CACHE="1")
    assert started.stdout.startswith(str(sandbox.folder / "site")), started.stderr

    recording = sandbox.profile(
        "import jitscope, numba; print(jitscope.__file__); numba.njit(lambda: 1)()", PYTHONPATH="site"
    )
    assert recording.stdout.startswith(str(sandbox.folder / "site"))
    assert [kernel.calls for kernel in recording.kernels] == [1]
    assert [warning.id for warning in recording.warnings] == ([] if compiler == "cc" else ["no-c-timer"])


def test_no_module_has_a_name_that_numba_cudas_import_hook_chokes_on():
    assert list((PROJECT / "src").glob("**/*numba/cuda*.py")) == []
