"""Build a folder from which rdmascope installs on nodes that have no compiler and no internet.

It holds a portable wheel and a wheel of each dependency. Run this on Linux, on the nodes' kind of processor.
"""

import argparse
import platform
import shlex
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GLIBC = 28  # 2.28, as in RHEL 8
NEWEST_PYTHON = 13
BUILD_TOOLS = ("build", "auditwheel", "patchelf")


def run(*command: str | Path) -> None:
    if subprocess.run(command).returncode:
        raise SystemExit(f"offline.py: this failed: {shlex.join(map(str, command))}")


def portable_wheel(tools: Path, work: Path) -> Path:
    """It is built from an sdist, so nothing stale gets in. auditwheel refuses it if it needs a newer glibc."""
    run(tools / "pip", "install", "-q", *BUILD_TOOLS)
    run(tools / "python", "-m", "build", "--outdir", work / "built", ROOT)
    (built,) = work.glob("built/*.whl")
    tag = f"manylinux_2_{GLIBC}_{platform.machine()}"
    run("env", f"PATH={tools}", tools / "auditwheel", "repair", "--plat", tag, "--wheel-dir", work / "portable", built)
    (wheel,) = work.glob("portable/*.whl")
    return wheel


def download(tools: Path, requirement: str, python: str, folder: Path) -> None:
    """pip takes only the platform tags that it is given, and no older ones."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(GLIBC, 16, -1))]
    platforms = [f"--platform={tag}_{platform.machine()}" for tag in tags]
    wheels_only = ("--only-binary=:all:", f"--python-version={python}", *platforms)
    run(tools / "pip", "download", "-q", *wheels_only, "--dest", folder, requirement)


def main() -> None:
    # pip picks conditional dependencies for the Python that runs it, and an older one would need more of them.
    own = sys.version_info.minor
    usual = [f"3.{minor}" for minor in range(own, max(own, NEWEST_PYTHON) + 1)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("--python", action="append", metavar="3.N", help=f"repeatable (default: {', '.join(usual)})")
    parser.add_argument("--extra", action="append", default=[], choices=("arrow", "cluster"), help="repeatable")
    args = parser.parse_args()
    pythons = args.python or usual
    if own < 11:
        parser.error("run this with Python 3.11 or later")
    if refused := set(pythons) - {f"3.{minor}" for minor in range(own, 100)}:
        parser.error(f"--python {min(refused)}: run with Python 3.{own}, this serves only 3.{own} and later")
    if args.folder.exists() and (not args.folder.is_dir() or any(args.folder.iterdir())):
        parser.error(f"{args.folder} exists, and is not an empty folder")

    extras = f"[{','.join(args.extra)}]" if args.extra else ""
    with tempfile.TemporaryDirectory() as work:
        venv.create(Path(work, "tools"), with_pip=True)
        tools = Path(work, "tools/bin")
        wheel = portable_wheel(tools, Path(work))
        for python in pythons:
            download(tools, f"{wheel}{extras}", python, args.folder)
    install = ["rdmascope-env/bin/pip", "install", "--no-index", "--find-links", str(args.folder), f"rdmascope{extras}"]
    print(
        f"\nFor Python {', '.join(pythons)} and glibc 2.{GLIBC} or later. Copy {args.folder} to a node, and run there:"
    )
    print(f"  python{pythons[0]} -m venv rdmascope-env && {shlex.join(install)}")


if __name__ == "__main__":
    main()
