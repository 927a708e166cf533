"""Fuzz some or all targets, one after another, and say which of them failed."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))
SANITIZERS = "-fsanitize=address,fuzzer-no-link,shift-exponent -fsanitize-trap=shift-exponent"


def sanitized_environment(build):
    """Compiles the kernels with AddressSanitizer, in a folder of their own."""
    import atheris

    shutil.rmtree(build / "src", ignore_errors=True)
    shutil.copytree(ROOT / "src", build / "src", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy2(ROOT / name, build)
    compiler = {"CC": "clang", "LDSHARED": "clang -shared", "CFLAGS": SANITIZERS}
    command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(command, cwd=build, env=os.environ | compiler, check=True)
    return {
        "LD_PRELOAD": f"{atheris.path()}/asan_with_fuzzer.so",
        "PYTHONPATH": str(build / "src"),
        # Python keeps memory until it exits, and its own allocator would hide small buffers from the sanitizer.
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
    }


def main():
    from targets import TARGETS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--sanitize", action="store_true", help="run the kernels compiled, under AddressSanitizer")
    parser.add_argument("--work", type=Path, default=ROOT / "build/fuzz", help="where inputs, logs and crashes go")
    parser.add_argument("--repeat", type=Path, metavar="FILE", help="run one saved input through one target")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"no target is named {', '.join(unknown)}; there are {', '.join(TARGETS)}")
    if args.repeat and len(args.targets) != 1:
        parser.error("--repeat needs one target")

    work = args.work.resolve()
    environment = os.environ | (sanitized_environment(work / "sanitized") if args.sanitize else {})
    failures = 0
    for name in args.targets or TARGETS:
        command = [sys.executable, ROOT / "fuzz/engine.py", name, "compiled" if args.sanitize else "source"]
        if args.repeat:
            return subprocess.run([*command, args.repeat], env=environment).returncode
        corpus, log = work / name, work / f"{name}{'-sanitized' * args.sanitize}.log"
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(TARGETS[name].seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)
        command += [f"-max_total_time={args.seconds}", f"-artifact_prefix={corpus}-", corpus]
        with log.open("wb") as output:
            failed = subprocess.run(command, env=environment, stdout=output, stderr=output).returncode != 0
        ending = [line for line in log.read_text(errors="replace").splitlines() if line.startswith(("Done", "artif"))]
        print(f"{name}: {'FAILED' if failed else 'passed'}. {' '.join(ending)} ({log})", flush=True)
        failures += failed
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
