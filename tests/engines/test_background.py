"""The child process that compiles while NumPy works."""

import errno
import faulthandler
import os
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from arraywood._cart.jobs import DENSE_ROUTING, SPARSE_ROUTING
from arraywood._jit import background
from arraywood._jit.processors import processors
from tests.engines.scripts import (
    PRELUDE,
    environment,
    files_in,
    output_of,
    run,
    started,
    wait_for_child,
)


def test_the_first_run_takes_numpy_in_silence_and_the_next_one_kernels(tmp_path):
    code = "predict(); assert 'numba' not in sys.modules"
    assert run(code, NUMBA_CACHE_DIR=tmp_path, PYTHONDEVMODE=1) == ("numpy", "")
    wait_for_child(tmp_path)
    assert len(files_in(tmp_path)) == 1
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == ("kernels", "")


def test_a_running_process_gets_the_kernels_and_can_say_what_it_waits_for(tmp_path):
    code = """
        from arraywood._jit import background
        start, background._start = background._start, lambda *_, **__: None
        predict()
        arraywood.show_versions()
        background._start = start
        while not engines.loaded:
            predict()
    """
    out, _ = run(code, NUMBA_CACHE_DIR=tmp_path)
    assert "being compiled in the background for dense prediction" in out
    assert out.endswith("kernels")
    wait_for_child(tmp_path)


def test_the_engine_numpy_starts_nothing(tmp_path):
    code = "predict(); fit(2000, 100); print('llvmlite' in sys.modules)"
    assert run(code, NUMBA_CACHE_DIR=tmp_path, ARRAYWOOD_ENGINE="numpy") == ("numpy\nFalse", "")
    assert not list(tmp_path.iterdir())


def test_one_child_serves_all_who_ask(tmp_path):
    code = """
        from arraywood._jit import background
        start = background._start
        background._start = lambda *given, **named: print("started", start(*given, **named).pid > 0)
        assert background.request(jobs.{})
    """
    (tmp_path / "arraywood").mkdir()
    with background._lock(tmp_path / "arraywood" / "compiler.lock"):
        askers = [
            started(code.format(name), NUMBA_CACHE_DIR=tmp_path)
            for name in ("DENSE_ROUTING", "SPARSE_ROUTING")
        ]
        assert list(map(output_of, askers)) == [("", "")] * 2
    assert run(code.format("SHAPLEY"), NUMBA_CACHE_DIR=tmp_path) == ("started True", "")
    wait_for_child(tmp_path)
    assert files_in(tmp_path) == [f".{processors()[0]}"] * 4


class RememberingPopen(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.options = options


@pytest.fixture
def children(tmp_path, monkeypatch):
    """List the children that are started. They do nothing until they are stopped."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "relative")
    monkeypatch.setattr(background, "_n_cut_short", 0)
    monkeypatch.setattr(background, "_PROGRAM", "import time; time.sleep(600)")
    monkeypatch.setattr(subprocess, "Popen", RememberingPopen)
    listed, start = [], background._start
    monkeypatch.setattr(background, "_start", lambda *a, **k: listed.append(start(*a, **k)))
    yield listed
    stop(*listed)


def stop(*children):
    for child in children:
        child.kill()
    for thread in threading.enumerate():
        if thread.name == "arraywood compiler":
            thread.join()


def has_lowest_priority(child):
    if sys.platform == "win32":
        # Wine ignores this flag, so the process itself cannot be asked.
        return bool(child.options["creationflags"] & subprocess.IDLE_PRIORITY_CLASS)
    return os.getpriority(os.PRIO_PROCESS, child.pid) == 19


def test_the_child_has_the_lock_and_nothing_of_ours(children, tmp_path):
    with (tmp_path / "ours").open("w") as ours:
        os.set_inheritable(ours.fileno(), True)
        assert background.request(DENSE_ROUTING)
    assert background.request(SPARSE_ROUTING)
    (child,) = children
    assert background._lock(tmp_path / "relative" / "arraywood" / "compiler.lock") is None
    if sys.platform == "linux":
        process = Path(f"/proc/{child.pid}")
        assert [os.readlink(process / "fd" / each) for each in "12"] == [os.devnull] * 2
        assert str(tmp_path / "ours") not in map(os.path.realpath, (process / "fd").iterdir())
        assert os.readlink(process / "cwd") == "/"
        assert os.getpgid(child.pid) != os.getpgrp()
    (tmp_path / "ours").unlink()  # Windows refuses this while a process has the file open.


def test_a_child_that_is_cut_short_is_collected_and_followed_by_one_urgent_one(children):
    for is_first in True, False:
        assert background.request(DENSE_ROUTING)
        assert has_lowest_priority(children[-1]) == is_first
        stop(children[-1])
        assert children[-1].returncode is not None
    assert not background.request(DENSE_ROUTING)


def test_a_request_that_an_earlier_run_has_left_unmet_is_urgent(children, tmp_path):
    assert background.request(DENSE_ROUTING)
    stop(children[0])
    background._n_cut_short = 0
    os.utime(next(tmp_path.rglob("*.wanted")), (0, 0))
    assert background.request(DENSE_ROUTING)
    assert not has_lowest_priority(children[1])


def test_a_child_that_gets_no_turn_ends_itself_and_blames_no_kernel(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, time\n"
        "if '-P' in sys.orig_argv:\n"
        "    from arraywood._jit.kernel import Kernel\n"
        "    Kernel.compile = lambda *_: time.sleep(600)"
    )
    code = """
        from arraywood._jit import background
        background._PATIENCE = 3
        background.request(jobs.DENSE_ROUTING)
    """
    variables = {"NUMBA_CACHE_DIR": tmp_path / "cache", "PYTHONPATH": tmp_path}
    run(code, **variables)
    wait_for_child(tmp_path / "cache")
    assert ".wanted" in files_in(tmp_path / "cache")
    assert run("predict()", NUMBA_CACHE_DIR=tmp_path / "cache") == ("numpy", "")
    wait_for_child(tmp_path / "cache")
    assert files_in(tmp_path / "cache") == [f".{processors()[0]}"]


def test_a_child_that_is_slow_but_gets_its_turns_stays(monkeypatch):
    used, put_off = iter([0, 9, 9, 9, 9, 800, 900]), []
    clock = SimpleNamespace(process_time=used.__next__, monotonic=count().__next__, sleep=abs)
    monkeypatch.setattr(background, "time", clock)
    monkeypatch.setattr(faulthandler, "dump_traceback_later", lambda *a, **_: put_off.append(a))
    background._stay_while_working(60)
    assert put_off == [(60,), (60,)]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows locks a file by opening it.")
@pytest.mark.parametrize("has_locks", [True, False])
def test_a_network_folder(has_locks, children, monkeypatch):
    import fcntl

    def flock_on_nfs(file, operation, flock=fcntl.flock):
        if fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY or not has_locks:
            raise OSError(errno.EBADF if has_locks else errno.ENOLCK, "")
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", flock_on_nfs)
    assert background.request(DENSE_ROUTING) == has_locks
    assert len(children) == has_locks


def test_the_users_script_never_runs_again_whatever_its_name(tmp_path):
    script, log = tmp_path / "yaml.py", tmp_path / "log"  # Numba imports a module of this name.
    script.write_text(f"open({str(log)!r}, 'a').write('ran')\n{PRELUDE}\npredict()")
    variables = environment(NUMBA_CACHE_DIR=tmp_path / "cache", PYTHONPATH=tmp_path)
    subprocess.run([sys.executable, script], env=variables, cwd=tmp_path, check=True)
    wait_for_child(tmp_path / "cache")
    assert log.read_text() == "ran"
    assert files_in(tmp_path / "cache") not in ([".wanted"], [".failed"], [])


@pytest.mark.parametrize(
    ("name", "value"), [("frozen", True), ("executable", "/opt/uwsgi"), ("executable", None)]
)
def test_an_application_is_never_started_again(name, value, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, name, value, raising=False)
    assert not background.request(DENSE_ROUTING)
    assert not list(tmp_path.iterdir())
