"""Sessions for checking and measuring. ``nox`` alone runs the quick ones."""

import shutil
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "tests"]

PROJECT = nox.project.load_toml("pyproject.toml")
SKLEARN_OF = {"3.11": "1.9.1", "3.13": "1.10.0"}
ONNX_RUNTIME_MINORS = range(20, 33)
HERE = Path(__file__).parent
# These packages' own deprecation warnings are not ours to fix.
EXTERNAL = ["pytest", "-q", "-W", "ignore"]
#: What runs under an emulator: the first run, a user who cannot write, the engines, and storage.
EMULATED = [
    "tests/engines/test_background.py",
    "tests/engines/test_cache.py::test_a_user_who_cannot_write_to_the_installation",
    "tests/engines/test_checks.py",
    "tests/engines/test_same_bits.py::test_large_noisy_nodes",
    "tests/engines/test_jit.py::test_each_intrinsic_has_the_meaning_of_its_body",
    "tests/storage/test_released_formats.py",
    "tests/storage/test_round_trip.py",
]


def group(*names):
    """Return the requirements in dependency groups."""
    return nox.project.dependency_groups(PROJECT, *names)


@nox.session
def lint(session):
    """Run ruff on all code, and mypy on the source."""
    session.install("-e", ".[fast,onnx]", *group("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")


@nox.session
def docs(session):
    """Build the site in build/site, running the examples. A warning or a broken link fails it."""
    session.install("-e", ".[examples]", *group("docs"))
    for generated in ("build/site", "docs/examples", "docs/reference"):
        shutil.rmtree(HERE / generated, ignore_errors=True)
    session.run("sphinx-build", "--quiet", "--fail-on-warning", "docs", "build/site")


@nox.session(python=["3.11", "3.13"])
def tests(session):
    """Run the test suite."""
    session.install(".[fast,test]")
    session.run("arraywood", "compile", silent=True)
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session(python="3.11")
def oldest(session):
    """Run the test suite on the oldest versions that pyproject.toml allows."""
    project = PROJECT["project"]
    declared = project["dependencies"] + sum(project["optional-dependencies"].values(), [])  # noqa: RUF017
    session.install(".", *(each.replace(">=", "==", 1) for each in declared if ">=" in each))
    # Old versions of these packages warn about each other; our own warnings stay errors.
    ignored = "ignore::DeprecationWarning"
    session.run("pytest", "-q", "-n", "auto", "-W", ignored, *session.posargs)


@nox.session
def bounds(session):
    """Run the kernels' tests with every index checked."""
    session.install(".[fast,test]")
    session.run(
        "pytest",
        "-q",
        "-n",
        "auto",
        "tests/engines",
        "tests/linear_model/test_descent.py",
        env={"NUMBA_BOUNDSCHECK": "1"},
    )


@nox.session
def uncompiled(session):
    """Run the kernels as plain Python, and list the lines that were not reached."""
    session.install("-e", ".[fast,test]", "pytest-cov")
    measured = "--cov=src/arraywood/_cart/compiled", "--cov-branch", "--cov-report=term-missing"
    tests = (f"tests/engines/test_{name}.py" for name in ("uncompiled", "bounds", "jit", "safety"))
    session.run("pytest", "-q", "-n", "auto", *measured, *tests)


def emulate(session, system):
    """Set up another system's Python, and run on it the tests that are named, or a selection."""
    session.install("uv")
    home, wheels = session.cache_dir.resolve() / system, Path(session.create_tmp()) / "wheels"
    shutil.rmtree(wheels, ignore_errors=True)
    session.run("uv", "build", "--quiet", "--wheel", "--out-dir", wheels)
    session.run("python", "tests/external/emulators.py", system, home, *wheels.glob("*.whl"))
    tests = session.posargs or EMULATED
    session.run(home / "python", "-m", "pytest", "-q", "-n", "auto", *tests, external=True)


@nox.session(python="3.11")
def windows(session):
    """Test on Windows, under Wine. It needs Debian 12 on x86-64, micromamba, and 3 GB of disk."""
    emulate(session, "windows")


@nox.session(python="3.11")
def arm(session):
    """Test on ARM64 Linux, under qemu. It needs Debian 12 on x86-64, and 2 GB of disk."""
    emulate(session, "arm")


@nox.session
def prereleases(session):
    """Run the test suite on the pre-releases of Numba, NumPy, pandas and scikit-learn."""
    session.install(".[fast,test]")
    session.install("--pre", "--upgrade", "numba", "llvmlite", "numpy", "pandas", "scikit-learn")
    session.run("arraywood", "compile", silent=True)
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session(python=["3.11", "3.13"])
def upstream(session):
    """Run scikit-learn's own tests on our classes."""
    # The list of expected failures is for these releases' tests.
    session.install(".[test]", f"scikit-learn=={SKLEARN_OF[session.python]}")
    with session.chdir(session.create_tmp()):
        script = HERE / "tests" / "external" / "upstream.py"
        session.run("python", script, env={"MPLBACKEND": "agg", "OPENBLAS_NUM_THREADS": "1"})


@nox.session(python=["3.11", "3.13"])
def interop(session):
    """Run other tools' recipes on our models, and check our quantiles. Needs Graphviz."""
    session.install(".", "pytest", *group("interop"))
    tests = "tests/external/test_interop.py", "tests/external/test_quantile_forest.py"
    # These three do not take scikit-learn 1.10, whoever's model they are given.
    behind = "imbalanced or skl2onnx or eli5"
    session.run(*EXTERNAL, *tests, "-k", f"not ({behind})")
    session.install("imbalanced-learn", "scikit-learn<1.10")
    session.run(*EXTERNAL, *tests, "-k", behind)


@nox.session(python="3.11")
def onnx(session):
    """Run the ONNX tests on each minor release of ONNX Runtime that the docs promise."""
    session.install(".[test]")
    for minor in ONNX_RUNTIME_MINORS:
        session.install(f"onnxruntime==1.{minor}.*")
        session.run("pytest", "-q", "tests/serving/test_onnx.py")


@nox.session
def dask(session):
    """Grow a forest on a local Dask cluster, and kill workers midway."""
    session.install(".[fast]", "pytest", *group("dask"))
    session.run(*EXTERNAL, "tests/external/test_dask.py")


@nox.session
def package(session):
    """Install from a git URL, then from a wheel, and run the command outside the checkout."""
    folder = Path(session.create_tmp()).resolve()
    shutil.rmtree(folder / "dist", ignore_errors=True)
    session.run("python", "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder / "dist", ".")
    for source in (f"git+{HERE.resolve().as_uri()}", *(folder / "dist").glob("*.whl")):
        session.run("python", "-m", "pip", "uninstall", "--quiet", "--yes", "arraywood")
        session.install(str(source))
        with session.chdir(folder):
            session.run("arraywood", "compare", silent=True)


@nox.session
def bench(session):
    """Measure against scikit-learn. ``nox -s bench -- --help`` lists the options."""
    with_peers = any("peers" in each for each in session.posargs)
    session.install("-e", ".[fast]", *group("bench", *["peers"] * with_peers))
    if "peers-adelie" in session.posargs:
        # It asks for NumPy 1, and works with 2.
        session.install("ipython")
        session.install("--no-deps", "adelie")
    session.run("python", "-m", "benchmarks", *session.posargs)
