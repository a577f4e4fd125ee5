"""Set up a Windows Python under Wine, or an ARM64 Python under qemu, with arraywood in it.

    python tests/external/emulators.py windows|arm FOLDER WHEEL

That leaves the interpreter as FOLDER/python. Nothing is installed outside the folder, and what is
there already is kept. It needs an x86-64 Debian 12, and uv; for Windows also micromamba.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

NEEDS = {"windows": ["apt-get", "dpkg", "uv", "micromamba"], "arm": ["apt-get", "dpkg", "uv"]}


def run(*command, **options):
    subprocess.run([str(each) for each in command], check=True, **options)


def unpack(root, architecture, *packages):
    """Unpack Debian's packages into a folder, with all that they need and this machine lacks."""
    if root.exists():
        return
    apt = root.with_suffix(".apt")
    for name in "lists/partial", "archives/partial":
        (apt / name).mkdir(parents=True, exist_ok=True)
    settings = {"Dir::Cache": apt, "Dir::State::lists": apt / "lists", "Debug::NoLocking": 1}
    settings |= {"APT::Architecture": architecture, "APT::Architectures::": architecture}
    if architecture != "amd64":
        settings["Dir::State::status"] = os.devnull
    command = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*command, "update")
    run(*command, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
    for package in apt.glob("archives/*.deb"):
        run("dpkg", "--extract", package, apt / "root")
    (apt / "root").rename(root)
    shutil.rmtree(apt)


def install(wheel, target, wheels_for):
    options = "--quiet", "--python-version=3.11", f"--python-platform={wheels_for}"
    wanted = f"{wheel}[fast,test]", "--only-binary=:all:", "--reinstall-package=arraywood"
    run("uv", "pip", "install", *options, "--compile-bytecode", f"--target={target}", *wanted)


def write_script(path, variables, line):
    exports = "".join(
        f"export {name}={shlex.quote(str(each))}\n" for name, each in variables.items()
    )
    path.write_text(f"#!/usr/bin/env bash\nset -o pipefail\n{exports}{line}\n")
    path.chmod(0o755)


def windows(home, wheel):
    root, python = home / "wine", home / "windows"
    unpack(
        root,
        "amd64",
        "wine64",
        "libwine",
        "libz-mingw-w64",
        "binutils-mingw-w64-x86-64",
        "util-linux",
    )
    # Debian's script of this name looks for an installed Wine.
    with suppress(FileNotFoundError):
        (root / "usr/lib/wine/wineserver64").replace(root / "usr/lib/wine/wineserver")
    system = home / "prefix/drive_c/windows/system32"
    system.mkdir(parents=True, exist_ok=True)
    shutil.copy(root / "usr/x86_64-w64-mingw32/lib/zlib1.dll", system)
    libraries = {"LD_LIBRARY_PATH": f"{root}/usr/lib/x86_64-linux-gnu:{root}/lib/x86_64-linux-gnu"}
    if not (python / "bcryptprimitives.dll").exists():
        # NumPy needs Microsoft's own C runtime, ucrt.
        where = f"--root-prefix={home / 'mamba'}", f"--prefix={python}", "--platform=win-64"
        run("micromamba", "create", "-qy", *where, "-c", "conda-forge", "python=3.11", "ucrt")
        shutil.rmtree(python / "lib", ignore_errors=True)  # To Windows, this would hide Lib.
        # Packages in Rust draw random bytes from a library that Wine 8 lacks.
        (home / "random.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        linker, library = root / "usr/bin/x86_64-w64-mingw32-ld", python / "bcryptprimitives.dll"
        run(linker, "--shared", "-e0", "-o", library, home / "random.def", env=libraries)
    install(wheel, python / "Lib/site-packages", "x86_64-pc-windows-msvc")

    variables = libraries | {
        "WINEPREFIX": home / "prefix",
        "WINEPATH": f"Z:{python};Z:{python}/Library/bin",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=d;ucrtbase=n,b",
        "WINEDEBUG": "-all",
        "LC_ALL": "C.UTF-8",
    }
    wine = [root / "usr/lib/wine/wine64"]
    if os.geteuid() == 0:
        # Or no folder could refuse a write.
        wine[:0] = root / "usr/bin/setpriv", "--bounding-set=-dac_override"
    # Wine 8 needs pipes for all three streams. Its server would hold them open, so it is ended too.
    server = shlex.quote(str(root / "usr/lib/wine/wineserver"))
    line = f'{shlex.join(map(str, wine))} "$@"; status=$?; {server} -k; exit $status'
    write_script(home / "run", variables, f"true | ({line}) 2>&1 | cat")
    run(home / "run", "winecfg", "-v", "win10")
    write_script(home / "python", {}, shlex.join([f"{home}/run", f"{python}/python.exe"]) + ' "$@"')


def arm(home, wheel):
    root = home / "arm"
    unpack(home / "qemu", "amd64", "qemu-user-static")
    unpack(root, "arm64", "python3.11", "libstdc++6", "libgomp1", "tzdata")
    install(wheel, root / "usr/local/lib/python3.11/dist-packages", "aarch64-manylinux_2_28")
    # With -0 this script is sys.executable, so that child processes are emulated too.
    script = root / "usr/bin/python3"
    qemu = (
        home / "qemu/usr/bin/qemu-aarch64-static",
        "-cpu",
        "neoverse-n1",
        "-L",
        root,
        "-0",
        script,
    )
    line = f'exec {shlex.join(map(str, (*qemu, root / "usr/bin/python3.11")))} "$@"'
    for path in script, home / "python":
        write_script(path, {"OPENBLAS_CORETYPE": "NEOVERSEN1"}, line)


if __name__ == "__main__":
    system, folder, wheel = sys.argv[1:]
    lacking = [name for name in NEEDS[system] if not shutil.which(name)]
    if lacking or platform.machine() != "x86_64":
        sys.exit(
            f"Emulating {system} needs Debian 12 on x86-64, with {', '.join(NEEDS[system])}. "
            f"This is {platform.machine()}, and lacks: {', '.join(lacking) or 'nothing'}."
        )
    Path(folder).mkdir(parents=True, exist_ok=True)
    {"windows": windows, "arm": arm}[system](Path(folder).resolve(), Path(wheel).resolve())
