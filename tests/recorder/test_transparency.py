"""The program runs as it does under plain python."""

import os
import signal
import subprocess
import sys

import pytest

from support import JITSCOPE

PROBE = """
    import os, pickle, signal, sys, threading
    class Mine: pass
    print(sys.argv, sys.path, __name__, __file__, sys.flags, sys.executable, sys.stdin.read())
    print(pickle.dumps(Mine()), threading.active_count(), sorted(os.listdir("/dev/fd")))
    print([signal.getsignal(each) for each in (1, 2, 3, 10, 13, 15, 17)], signal.pthread_sigmask(0, []))
    print("to stderr", file=sys.stderr)
"""


@pytest.mark.parametrize("form", [["app.py"], ["-m", "app"], ["-mapp"]])
def test_arguments_path_streams_descriptors_and_signals(twin, form):
    twin.write(PROBE)
    plain = twin.assert_transparent(*form, "-q", "--", "-o", "", "a b", "--help", stdin="typed\n")
    assert "typed" in plain.stdout


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("raise ValueError('mine')", 1),
        ("sys.exit(42)", 42),
        ("sys.exit('goodbye')", 1),
        ("os._exit(7)", 7),
        ("os._exit('wrong')", 1),
        ("os.abort()", -signal.SIGABRT),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("def broken(:", 1),
        ("os.execv(sys.executable, ['python', '-c', 'exit(5)'])", 5),
    ],
)
def test_every_ending_is_the_same_and_leaves_a_recording(twin, ending, status):
    twin.write(f"import os, sys\n{ending}\n")
    assert twin.assert_transparent("app.py").returncode == status
    assert twin.load().exit_status == status
    assert sorted(path.name for path in twin.folder.iterdir()) == ["app.py", "run.db"]


def test_only_built_in_modules_load_before_the_program(sandbox):
    sandbox.write("import sys; print(*sys.modules)")
    plain = set(sandbox.call([sys.executable, "app.py"]).stdout.split())
    added = {name for name in set(sandbox.profile().stdout.split()) - plain if not name.startswith("jitscope")}
    assert added <= {"__future__", "_json", "atexit", "sitecustomize"}


def test_the_programs_own_sitecustomize_still_runs(sandbox):
    sandbox.write("MARK = 'theirs'; print('customised')", "site/sitecustomize.py")
    recording = sandbox.profile("import sitecustomize; print(sitecustomize.MARK)", PYTHONPATH="site")
    assert recording.stdout.split()[-2:] == ["customised", "theirs"]


def test_a_failing_framework_import_has_the_same_traceback(twin):
    twin.write("raise RuntimeError('no driver')", "pyopencl.py")
    twin.write("import pyopencl")
    assert "no driver" in twin.assert_transparent("app.py").stderr


COUNTS_SIGNALS = """
    import signal, sys, time
    seen = []
    signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
    print("ready", flush=True)
    while not seen:
        time.sleep(0.01)
    time.sleep(0.5)
    print(len(seen))
"""


def start(sandbox, source, *words):
    sandbox.write(source)
    command = [*JITSCOPE, "run", "-q", "-o", "run.db", "app.py", *words]
    child = subprocess.Popen(command, cwd=sandbox.folder, stdout=subprocess.PIPE, text=True, start_new_session=True)
    assert child.stdout.readline() == "ready\n"
    return child


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_arrives_exactly_once(sandbox, send, number):
    child = start(sandbox, COUNTS_SIGNALS, str(int(number)))
    send(child.pid, number)
    assert (child.communicate(timeout=60)[0], child.returncode) == ("1\n", 0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killing_jitscope_kills_the_program(sandbox, number):
    child = start(sandbox, "import time; print('ready', flush=True); time.sleep(100); print('survived')")
    child.send_signal(number)
    assert (child.communicate(timeout=60)[0], child.returncode) == ("", -number)
