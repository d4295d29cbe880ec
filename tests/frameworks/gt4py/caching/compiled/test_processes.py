"""Compiles in the background meet errors, signals, forks, other processes and the exit."""

import signal
import subprocess
import sys
import textwrap

from compiled_stencils import Project

START = "import jitscope\njitscope.enable_cache()\nfrom stencils import *\n"


def start(project, source, **env):
    """Start the program in a process group of its own, as a shell does."""
    project.write(START + textwrap.dedent(source))
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "app.py"]
    return subprocess.Popen(command, cwd=project.folder, env=project.env(**env), start_new_session=True, **pipes)


def run(project, source, status=0, **env):
    process = start(project, source, **env)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == status, errors
    return output, errors


def test_an_error_names_its_stencil_whether_or_not_that_is_used(project):
    source = """
        used, unused = (define(gain=gain, extra_opt_flags="-DBROKEN") for gain in (1.0, 2.0))
        try:
            result(used)
        except SystemExit as error:
            print(error)
        unflushed = open("results.txt", "w")
        unflushed.write("kept")
    """
    output, errors = run(project, source, status=1, JITSCOPE_JOBS="many")
    place = f"{project.folder / 'stencils.py'}:{project.line_of('def scale', 'stencils.py')}"
    message = f"error: the stencil `scale` (gt:cpu_ifirst, defined at {place}) did not compile"
    assert output.startswith(message)
    assert errors.splitlines()[-1].startswith(message)
    assert errors.count(message) == 1
    assert errors.count("compilation terminated") == 2
    assert errors.count("JITSCOPE_JOBS='many' is not a number of builds") == 1
    assert (project.folder / "results.txt").read_text() == "kept"
    assert project.entries() == []


def test_an_error_that_only_ends_a_thread_fails_the_program(project):
    source = """
        import threading

        thread = threading.Thread(target=result, args=[define(extra_opt_flags="-DBROKEN")])
        thread.start()
        thread.join()
    """
    _, errors = run(project, source, status=1)
    assert errors.splitlines()[-1].startswith("error: the stencil `scale`")


def test_a_fork_has_the_library_and_the_exit_waits_for_an_unused_one(project):
    source = """
        import multiprocessing, shutil, warnings

        warnings.simplefilter("error", DeprecationWarning)  # which is about threads
        stencil = define()

        def use(_):
            return result(stencil), result(define(rebuild=True)), compiles()

        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map(use, [0]) == [(0.2, 0.2, 2)]

        shutil.rmtree(os.environ["JITSCOPE_CACHE_DIR"] + "/entries-2")
        (CONTROL / "kill").touch()  # as the kernel does when memory runs out
        define()
    """
    assert run(project, source) == ("", "")
    assert (project.compiles(), len(project.entries())) == (4, 1)

    project.write("from stencils import *\nassert result(define()) == 0.2")
    done = project.cli("cache", "verify", "app.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (project.compiles(), len(project.entries())) == (5, 1)


def test_ctrl_c_loses_no_stencil_if_it_is_caught_and_ends_the_compiles_if_not(project):
    source = """
        import signal

        (CONTROL / "hold").touch()
        stencil = define()
        until(lambda: compiles() == 1)
        try:
            os.killpg(0, signal.SIGINT)
            time.sleep(60)
        except KeyboardInterrupt:
            (CONTROL / "hold").unlink()
        print(result(stencil), compiles())

        (CONTROL / "hold").touch()
        define(gain=3.0), define(gain=4.0)
        until(lambda: compiles() == 3)
        signal.raise_signal(signal.SIGINT)
    """
    output, errors = run(project, source, status=-signal.SIGINT, JITSCOPE_JOBS="1")
    assert output == "0.2 2\n"
    assert errors.endswith("KeyboardInterrupt\n")
    assert (project.compiles(), len(project.entries())) == (3, 1)
    assert list((project.folder / "tmp").iterdir()) == []
    assert list(project.folder.parent.glob("entries/*/*/*.lease")) == []


def test_of_two_processes_one_compiles(project, launcher):
    source = """
        stencil = define()
        until(lambda: compiles() == 1)
        print("defined", flush=True)
        print(result(stencil))
    """
    other = Project(project.folder.parent, "second", launcher)
    (project.control / "hold").touch()
    processes = [start(each, source, CONTROL=str(project.control)) for each in (project, other)]
    try:
        assert [process.stdout.readline() for process in processes] == ["defined\n"] * 2
    finally:
        (project.control / "hold").unlink()
    assert [process.communicate(timeout=600) for process in processes] == [("0.2\n", "")] * 2
    assert project.compiles() == 1
