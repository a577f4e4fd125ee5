"""Machine code that gives a wrong result, or crashes, is neither stored nor used."""

import pytest

from arraywood._cart.compiled import arithmetic
from arraywood._cart.jobs import SHAPLEY, Growing
from arraywood._cart.rules import Cuts
from arraywood._config import JOBS
from arraywood._jit.compiler import program
from arraywood._jit.processors import processors
from arraywood.cli import main
from tests.engines.scripts import files_in, run, started, wait_for_child

PLANT = """
from arraywood._jit.compiler import program
assemble = program.object_code
program.object_code = lambda code, machine: assemble({}, machine)
"""
WRONG = PLANT.format("code.replace('fcmp ole', 'fcmp oge')")
CRASH = PLANT.format(
    repr(
        "define i32 @entry(i8* %state) {\n"
        "  store volatile i8 0, i8* inttoptr (i64 8 to i8*)\n  ret i32 0\n}"
    )
)
WARNING = "cannot use its Numba kernels"


@pytest.mark.parametrize(
    ("plant", "causes"),
    [(WRONG, ["not give NumPy's result"]), (CRASH, ["Segmentation fault", "access violation"])],
    ids=["wrong", "crash"],
)
def test_a_miscompilation_in_the_child_means_numpy_and_one_warning(plant, causes, tmp_path):
    only_in_child = f"import sys\nif '-P' in sys.orig_argv: exec({plant!r})"
    (tmp_path / "sitecustomize.py").write_text(only_in_child)
    variables = {"NUMBA_CACHE_DIR": tmp_path / "cache", "PYTHONPATH": tmp_path}
    assert run("predict()", **variables) == ("numpy", "")
    wait_for_child(tmp_path / "cache")
    # Even where it would pay, the process does not try for itself what the child failed at.
    out, error = run("jobs.Routing.compile_seconds = 0; predict(); predict()", **variables)
    assert out.split() == ["numpy", "numpy"]
    assert error.count(WARNING) == 1
    assert any(cause in error for cause in causes)
    assert set(files_in(tmp_path / "cache")) <= {".failed", ".wanted"}


def test_a_miscompilation_in_this_process(tmp_path):
    code = "sys.frozen = True; jobs.Routing.compile_seconds = 0; predict(); predict()"
    out, error = run(code, WRONG, NUMBA_CACHE_DIR=tmp_path)
    assert out.split() == ["numpy", "numpy"]
    assert error.count(WARNING) == 1
    insists = started("predict()", WRONG, NUMBA_CACHE_DIR=tmp_path, ARRAYWOOD_ENGINE="numba")
    assert "dense prediction does not give NumPy's result" in insists.communicate()[1]
    assert files_in(tmp_path) == []


@pytest.fixture
def plant(monkeypatch):
    """Return a function that swaps one instruction for another, in all code from then on."""
    for kernel in {kernel for job in JOBS for kernel in job.kernels()}:
        for name in "_entry", "_engine":
            monkeypatch.setattr(kernel, name, getattr(kernel, name, None), raising=False)

    def swap(old, new, assemble=program.object_code):
        monkeypatch.setattr(
            program, "object_code", lambda code, machine: assemble(code.replace(old, new), machine)
        )

    return swap


def test_the_command_stores_no_miscompilation(plant, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("arraywood.cli._compile.JOBS", [SHAPLEY])
    plant("fsub", "fadd")
    assert main(["compile", "--portable"]) == 2
    assert "Shapley values does not give NumPy's result" in capsys.readouterr().err
    assert files_in(tmp_path) == []
    assert SHAPLEY.load() == SHAPLEY.kernels()


def test_a_wrong_tree_is_noticed(plant):
    job = Growing("gini", False, Cuts.BEST)
    job.build(job.load(), processors()[:1])
    plant(str(arithmetic._FIRST_MIX), "12345")
    with pytest.raises(RuntimeError, match="gini trees with best cuts does not give"):
        job.build(job.kernels()[:1], processors()[:1])
