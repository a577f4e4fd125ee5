"""The rules of the code's layout."""

import ast
import subprocess
import sys

import pytest

from tests.helpers import ROOT

SOURCE = ROOT / "src" / "arraywood"
#: A part may import only from parts that are listed before it.
LAYERS = [
    *(
        "_arrays",
        "_names",
        "_files",
        "_drawing",
        "_jit",
        "_cart",
        "_config",
        "_logistic",
        "_sklearn_private",
    ),
    *(
        "_conversion",
        "_progress",
        "_migrations",
        "_base",
        "_inputs",
        "_onnx",
        "tree",
        "ensemble",
        "linear_model",
    ),
    *("_scoring", "_storage", "_importing", "parity", "cli", "__main__", "__init__"),
]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    assert {path.stem for path in SOURCE.iterdir()} <= {*LAYERS, "py", "__pycache__"}
    for path in [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]:
        for name in imported_names(path):
            package, *parts = name.split(".")
            if package == "arraywood" and parts != ["__version__"]:
                assert LAYERS.index(parts[0]) <= LAYERS.index(layer), (path, name)
            if parts[:1] == ["_cart"] and layer != "_cart":
                assert len(parts) == 2, (path, name)
            if package == "numba":
                assert path.name == "compiler.py", (path, name)
            if package == "sklearn":
                assert layer not in ("_jit", "_cart", "_logistic"), (path, name)
                assert layer == "_sklearn_private" or "._" not in name, (path, name)


#: What each part of the trees' code may import of the others.
CART_PARTS = {
    "rules": set(),
    "targets": {"rules"},
    "data": {"rules"},
    "model": {"rules", "targets", "data"},
    "vectorised": {"rules", "targets", "data", "model"},
    "compiled": {"rules", "targets", "data", "model"},
    "predict": {"rules", "targets", "model", "engines"},
}


@pytest.mark.parametrize("part", CART_PARTS)
def test_the_parts_of_the_trees_code_keep_apart(part):
    allowed = tuple(f"arraywood._cart.{each}" for each in {part, *CART_PARTS[part]})
    for path in (SOURCE / "_cart" / part).rglob("*.py"):
        for name in imported_names(path):
            assert not name.startswith("arraywood._cart") or name.startswith(allowed), (path, name)


def test_a_worker_starts_without_scikit_learn():
    code = "import sys, arraywood._cart; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
