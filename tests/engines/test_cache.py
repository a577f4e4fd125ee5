"""The cache of kernels, and that no failure of it or of Numba breaks a call under "auto"."""

import ctypes
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest

import arraywood
from arraywood._cart.compiled import route
from arraywood._cart.jobs import DENSE_ROUTING
from arraywood._config import JOBS
from arraywood._jit import cache
from arraywood._jit.processors import _X86_LEVELS, processors
from arraywood.cli import main
from tests.engines.scripts import files_in, output_of, run, started, wait_for_child

PACKAGE = Path(arraywood.__file__).parent
WAITING = "arraywood: compiling the kernels for dense prediction; {}.\n"
REUSED, NOT_KEPT = (
    WAITING.format("later runs will reuse them"),
    WAITING.format("no folder can keep them for later runs"),
)
NO_CHILD = "import sys; sys.frozen = True\n"
IT_PAYS = "jobs.Routing.compile_seconds = 0; predict()"
DAMAGE = {
    "empty": lambda code: b"",
    "cut short": lambda code: code[: len(code) // 2],
    "one bit": lambda code: code[:500] + bytes([code[500] ^ 1]) + code[501:],
}


@pytest.fixture(scope="module")
def objects():
    return route.ROUTE_DENSE.compile(processors())


@pytest.fixture
def filled(tmp_path, objects, monkeypatch):
    """Return the one file in a cache that holds only the kernel for dense prediction."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    processor = processors()[0]
    route.ROUTE_DENSE.store(cache.writable_folder(), {processor: objects[processor]})
    (path,) = tmp_path.rglob("*.*")
    return path


def test_two_processes_wait_at_once_and_a_third_loads(tmp_path):
    variables = {"NUMBA_CACHE_DIR": tmp_path, "ARRAYWOOD_ENGINE": "numba"}
    outputs = list(map(output_of, [started("predict()", **variables) for _ in range(2)]))
    assert [out for out, _ in outputs] == ["kernels", "kernels"]
    assert REUSED in [error for _, error in outputs]
    assert run("predict()", **variables) == ("kernels", "")


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_not_read(damage, filled):
    assert cache.read(*filled.name.split("."))
    filled.write_bytes(DAMAGE[damage](filled.read_bytes()))
    assert cache.read(*filled.name.split(".")) is None


def test_a_damaged_cache_mends_itself(filled, tmp_path):
    filled.write_bytes(b"")
    assert run("predict()") == ("numpy", "")
    wait_for_child(tmp_path)
    assert run("predict()") == ("kernels", "")


def test_the_command_mends_the_cache_and_compiles_for_every_processor(filled, monkeypatch, capsys):
    monkeypatch.setattr("arraywood.cli._compile.JOBS", [DENSE_ROUTING])
    filled.write_bytes(b"damaged")
    assert main(["compile", "--portable"]) == 0
    assert "this waits" in capsys.readouterr().out
    assert all(cache.read(route.ROUTE_DENSE.key, each) for each in processors())
    assert main(["compile"]) == 0
    assert "this waits" not in capsys.readouterr().out


def test_code_for_a_lesser_processor_is_used_and_code_for_a_better_one_is_not(filled, objects):
    best, least = processors()[0], processors()[-1]
    filled.unlink()
    route.ROUTE_DENSE.store(filled.parent, {least: objects[least]})
    assert run("predict()") == ("kernels", "")
    next(filled.parent.iterdir()).unlink()
    route.ROUTE_DENSE.store(filled.parent, {best: objects[best]})
    no_features = "import llvmlite.binding; llvmlite.binding.get_host_cpu_features = dict\n"
    expected = "kernels" if best == least else "numpy"
    assert run("predict()", no_features + NO_CHILD) == (expected, "")


def test_a_full_disk_loses_only_the_file(tmp_path):
    full = """
        import os
        def refuse(_):
            raise OSError(28, "No space left on device")
        os.fsync = refuse
    """
    result = run("sys.frozen = True;" + IT_PAYS, full, NUMBA_CACHE_DIR=tmp_path)
    assert result == ("kernels", REUSED)
    assert files_in(tmp_path) == []


def test_without_a_folder_the_process_compiles_once_that_pays(tmp_path):
    (tmp_path / "file").touch()
    variables = {"NUMBA_CACHE_DIR": tmp_path / "file"}
    assert run("predict()", **variables) == ("numpy", "")
    assert run(IT_PAYS, **variables) == ("kernels", NOT_KEPT)


def test_numba_disable_jit_leaves_the_work_to_numpy(filled):
    out, error = run("predict(); arraywood.show_versions()", NUMBA_DISABLE_JIT=1)
    assert out.startswith("numpy")
    assert "not in use, since NUMBA_DISABLE_JIT is set" in out
    assert not error


@pytest.mark.parametrize(
    "broken",
    [
        "import numba.extending; del numba.extending.lower_builtin",
        "import numba.core.compiler; numba.core.compiler.compile_extra = None",
        "import llvmlite.binding; llvmlite.binding.create_mcjit_compiler = None",
    ],
    ids=["import", "compile", "load"],
)
def test_a_failure_in_this_process_gives_one_message_and_no_warning(broken, tmp_path):
    code = f"""
        import warnings; warnings.simplefilter("error")
        {IT_PAYS}; fit(2000, 100); predict()
        arraywood.show_versions()
    """
    out, error = run(code, NO_CHILD + broken, NUMBA_CACHE_DIR=tmp_path)
    assert out.startswith("numpy\nnumpy")
    assert "kernels: not in use" in out
    assert "Error" in out
    assert error.count("cannot use its Numba kernels") == 1


def test_a_failure_in_the_child_is_reported_and_not_repeated(tmp_path):
    (tmp_path / "numba").mkdir()
    (tmp_path / "numba" / "__init__.py").write_text("raise ImportError('needs an older NumPy')")
    folder = tmp_path / "cache"
    variables = {"NUMBA_CACHE_DIR": folder, "PYTHONPATH": tmp_path}
    assert run("predict()", **variables) == ("numpy", "")
    wait_for_child(folder)
    out, error = run("predict(); predict(); arraywood.show_versions()", **variables)
    assert "needs an older NumPy" in out
    assert error.count("needs an older NumPy") == 1
    assert files_in(folder) == [".failed"]
    # Once Numba is mended, a wait for the compiler clears the note.
    assert run("predict()", NUMBA_CACHE_DIR=folder, ARRAYWOOD_ENGINE="numba")[0] == "kernels"
    assert ".failed" not in files_in(folder)


def set_writable(folder, is_writable):
    if sys.platform != "win32":
        folder.chmod(0o755 if is_writable else 0o555)
        return
    # Give everyone either all rights, or only those to read and to list.
    security, descriptor = ctypes.windll.advapi32, ctypes.c_void_p()
    rights = f"D:P(A;;{'FA' if is_writable else 'FRFX'};;;WD)"
    convert = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert convert(rights, 1, ctypes.byref(descriptor), None)
    assert security.SetFileSecurityW(str(folder), 4, descriptor)


@pytest.mark.parametrize("is_filled", [True, False])
def test_a_user_who_cannot_write_to_the_installation(is_filled, objects):
    # The interpreter may be private, so all but arraywood is imported before the user changes.
    before = """
        import os, sys
        import importlib.resources.readers, llvmlite.binding, platformdirs, sklearn.ensemble
        import concurrent.futures.thread, sklearn.callback, narwhals.stable.v2, numba, pandas
        import importlib.metadata
        version = importlib.metadata.version("numba")
        importlib.metadata.version = lambda _: version
        if sys.platform != "win32" and os.geteuid() == 0:
            os.setgid(65534); os.setuid(65534)
        sys.frozen = True
    """
    with tempfile.TemporaryDirectory() as name:
        copy, kept = Path(name, "arraywood"), Path(name, "arraywood", "_jit", "__pycache__")
        shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
        kept.mkdir()
        route.ROUTE_DENSE.store(kept, objects if is_filled else {})
        code = """
            from arraywood._jit import cache
            predict()
            print(cache.folders()[0] != cache.writable_folder(), cache.folders()[0])
        """
        variables = {"PYTHONPATH": name, "HOME": name, "NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": ""}
        try:
            for folder in kept, Path(name):
                set_writable(folder, False)
            out = f"{'kernels' if is_filled else 'numpy'}\nTrue {kept}"
            assert run(code, before, **variables) == (out, "")
        finally:
            for folder in Path(name), kept:
                set_writable(folder, True)


@pytest.mark.parametrize("outcome", [RuntimeError("no home"), Path("~/.cache/arraywood")])
def test_a_user_without_a_home_has_only_the_installed_folder(outcome, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr("platformdirs.user_cache_path", Mock(side_effect=[outcome]))
    assert cache.folders() == [PACKAGE / "_jit" / "__pycache__"]


@pytest.mark.skipif(sys.platform != "linux", reason="A setting of Linux.")
def test_a_service_that_may_not_run_loaded_code_takes_numpy(filled):
    code = """
        import ctypes
        # PR_SET_MDWE, which systemd's MemoryDenyWriteExecute sets.
        if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):
            sys.exit()
        predict()
    """
    out, error = run(code)
    if not out:
        pytest.skip("This Linux is older than 6.3, or is emulated.")
    assert out == "numpy"
    assert error.count("cannot allocate executable memory") == 1
    assert files_in(filled.parent) == [filled.suffix]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("importlib.metadata.version", lambda _: "0.1"),
        ("llvmlite.__version__", "0.1"),
        ("llvmlite.binding.llvm_version_info", (1, 0, 0)),
        ("sys.implementation.cache_tag", "cpython-399"),
        ("os.environ", {"NUMBA_BOUNDSCHECK": "0" if cache.checks_bounds() else "1"}),
    ],
)
def test_another_compiler_has_other_keys(name, value, monkeypatch):
    own = cache.build_key()
    with monkeypatch.context() as patch:
        patch.setattr(name, value)
        other = cache.build_key.__wrapped__()
    assert other != own


def test_numbas_other_settings_do_not_change_the_code(tmp_path):
    code = """
        import hashlib
        from arraywood._jit.processors import processors
        (objects,) = jobs.SHAPLEY.kernels()[0].compile(processors()[-1:]).values()
        print(hashlib.sha256(objects).hexdigest())
    """
    settings = {"DEBUGINFO": 1, "OPT": 0, "LOOP_VECTORIZE": 0, "SLP_VECTORIZE": 1}
    settings |= {"ENABLE_PROFILING": 1, "EXTEND_VARIABLE_LIFETIMES": 1, "DEBUG_JIT": 1}
    other = started(code, **{f"NUMBA_{name}": value for name, value in settings.items()})
    assert run(code) == output_of(other)


@pytest.mark.parametrize(
    ("variables", "best"),
    [
        ({}, "x86-64-v4"),
        ({"NUMBA_CPU_NAME": "generic"}, "generic"),
        ({"NUMBA_CPU_NAME": "x86-64-v3"}, "x86-64-v3"),
        ({"NUMBA_ENABLE_AVX": "0"}, "x86-64-v2"),
        (
            {"NUMBA_CPU_FEATURES": "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3,-avx"},
            "x86-64-v2",
        ),
    ],
)
def test_numbas_variables_limit_the_instructions(variables, best, monkeypatch):
    features = dict.fromkeys(" ".join(_X86_LEVELS.values()).split(), True)
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: features)
    monkeypatch.setattr("llvmlite.binding.get_process_triple", lambda: "x86_64-linux")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert processors.__wrapped__()[0] == best


def test_a_zipped_installation_notices_a_new_release(tmp_path):
    keys = []
    for change in "", "\n# A new release.":
        with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
            for path in PACKAGE.rglob("*.py"):
                text = path.read_bytes() + change.encode() * (path.name == "route.py")
                archive.writestr(path.relative_to(PACKAGE.parent).as_posix(), text)
        code = "assert '.zip' in arraywood.__file__; print(jobs.DENSE_ROUTING.kernels()[0].key)"
        keys.append(run(code, PYTHONPATH=tmp_path / "app.zip")[0])
    assert keys[0] == route.ROUTE_DENSE.key != keys[1]


def test_kernels_have_paths_no_longer_than_those_that_pip_writes():
    longest = max(len(os.path.relpath(path, PACKAGE)) for path in PACKAGE.rglob("*.py"))
    longest += len("__pycache__/.cpython-311c")
    kernels = {kernel for job in JOBS for kernel in job.kernels()}
    assert len({kernel.key for kernel in kernels}) == len(kernels)
    name = max(f"{route.ROUTE_DENSE.key}.x86-64-v4", f".{'0' * 32}.tmp", key=len)
    assert len(f"_jit/__pycache__/{name}") <= longest
