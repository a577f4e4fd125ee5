"""The rules of the code's layout."""

import ast
import inspect
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

import arraywood
from tests.helpers import ROOT

SOURCE = ROOT / "src" / "arraywood"
#: A part may import only from parts that are listed before it.
LAYERS = [
    *(
        "_utils",
        "_jit",
        "_cart",
        "_logistic",
        "_config",
        "_interop.sklearn_private",
        "_columns",
        "_models",
    ),
    *("_interop", "_estimator", "tree", "ensemble", "linear_model", "parity", "cli"),
    *("__main__", "__init__"),
]
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in sorted(SOURCE.rglob("*.py"))
}
ENGINES = {
    engine: {name.rpartition(".")[2] for name in MODULES if f"_cart.{engine}" in name}
    for engine in ("vectorised", "compiled")
}


def imported_names(module):
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(module):
    return LAYERS.index(max(filter(module.startswith, LAYERS), key=len))


@pytest.mark.parametrize("module", MODULES)
def test_imports_run_one_way(module):
    for name in imported_names(module):
        package, _, rest = name.partition(".")
        if package == "arraywood" and rest not in ("", "__version__"):
            assert layer_of(rest) <= layer_of(module), name
        if package == "numba":
            assert module.startswith("_jit.compiler."), name
        if package == "sklearn":
            assert layer_of(module) > layer_of("_logistic"), name
            assert module == "_interop.sklearn_private" or "._" not in name, name
        for engine in ENGINES:
            assert f"_cart.{engine}" not in name or engine in module or module == "_cart.jobs", name


def test_the_kernels_and_their_loader_import_in_no_circle():
    graph = {}
    for module in (name for name in MODULES if name.startswith(("_jit", "_cart"))):
        names = {name.removeprefix("arraywood.") for name in imported_names(module)}
        graph[module] = MODULES.keys() & (names | {name.rpartition(".")[0] for name in names})
        assert "importlib.import_module" not in names, module
    assert list(TopologicalSorter(graph).static_order())


def test_both_engines_have_the_same_files_for_the_same_jobs():
    only_numpy = ENGINES["vectorised"] - ENGINES["compiled"]
    assert only_numpy == {"cuts", "segments"}


@pytest.mark.parametrize("name", arraywood.__all__)
def test_the_source_of_every_public_name_can_be_read(name):
    assert f" {name}(" in inspect.getsource(getattr(arraywood, name))


def test_a_worker_starts_without_scikit_learn():
    code = "import sys, arraywood._cart.grow; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
