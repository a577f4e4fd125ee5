"""The child process that compiles while NumPy works."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from arraywood._cart.compiled import route
from arraywood._jit import background
from tests.engines.scripts import (
    PRELUDE,
    environment,
    files_in,
    output_of,
    run,
    started,
    wait_for_child,
)

CATALOGUE = "arraywood._cart.compiled:KERNELS"


def test_the_first_run_takes_numpy_in_silence_and_the_next_one_kernels(tmp_path):
    code = "predict(); assert 'numba' not in sys.modules"
    assert run(code, NUMBA_CACHE_DIR=tmp_path, PYTHONDEVMODE=1) == ("numpy", "")
    wait_for_child(tmp_path)
    assert len(files_in(tmp_path)) == 1
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == ("kernels", "")


def test_a_running_process_gets_the_kernels_and_can_say_what_it_waits_for(tmp_path):
    code = """
        from arraywood._jit import background
        start, background._start = background._start, lambda *_: None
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
        from arraywood._cart.compiled import route
        from arraywood._jit import background
        assert background.request([route.{}], "arraywood._cart.compiled:KERNELS")
        print(background._child is not None)
    """
    (tmp_path / "arraywood").mkdir()
    with background._lock(tmp_path / "arraywood" / "compiler.lock"):
        askers = [
            started(code.format(name), NUMBA_CACHE_DIR=tmp_path)
            for name in ("ROUTE_DENSE", "ROUTE_SPARSE")
        ]
        assert list(map(output_of, askers)) == [("False", "")] * 2
    assert run(code.format("LIST_CHAINS"), NUMBA_CACHE_DIR=tmp_path) == ("True", "")
    wait_for_child(tmp_path)
    assert len(files_in(tmp_path)) == 3
    assert ".wanted" not in files_in(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc.")
def test_the_child_has_the_lock_low_priority_and_nothing_of_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "relative")
    monkeypatch.setattr(background, "_child", None)
    # This one would run until it is stopped.
    monkeypatch.setattr(background, "_PROGRAM", "import signal; signal.pause()")
    with (tmp_path / "ours").open("w") as ours:
        os.set_inheritable(ours.fileno(), True)
        assert background.request([route.ROUTE_DENSE], CATALOGUE)
    with background._child as child:
        try:
            assert background.request([route.ROUTE_SPARSE], CATALOGUE)
            assert background._child is child
            process = Path(f"/proc/{child.pid}")
            standard = [os.readlink(process / "fd" / str(each)) for each in range(3)]
            lock = tmp_path / "relative" / "arraywood" / "compiler.lock"
            assert standard == [str(lock), os.devnull, os.devnull]
            assert str(tmp_path / "ours") not in map(os.path.realpath, (process / "fd").iterdir())
            assert os.readlink(process / "cwd") == "/"
            assert os.getpriority(os.PRIO_PROCESS, child.pid) == 19
            assert os.getpgid(child.pid) != os.getpgrp()
        finally:
            child.kill()
    # A child that has died is not started again and again.
    assert not background.request([route.ROUTE_DENSE], CATALOGUE)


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
    assert not background.request([route.ROUTE_DENSE], CATALOGUE)
    assert not list(tmp_path.iterdir())
