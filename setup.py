"""Compiles the kernels: the modules that import `cython`. A failed compile fails the install."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE = Path("src")
PYTHON_3_11 = "0x030B0000"
# Memory views are compiled once, here, and not into every kernel.
SHARED = "rdmascope._cython"
# Cython's error paths make small functions look too large to inline. Clang ignores these limits.
INLINING = [
    "--param=max-inline-insns-single=5000",
    "--param=large-function-growth=1000",
    "--param=inline-unit-growth=1000",
    "-Wno-unused-command-line-argument",
]


def extension(name: str, source: Path) -> Extension:
    return Extension(
        name,
        [str(source)],
        define_macros=[("Py_LIMITED_API", PYTHON_3_11)],
        py_limited_api=True,
        extra_compile_args=["-O2", "-g0", "-fwrapv", *INLINING],
    )


kernels = [
    extension(".".join(path.relative_to(SOURCE).with_suffix("").parts), path)
    for path in sorted(SOURCE.rglob("*.py"))
    if "\nimport cython\n" in path.read_text(encoding="utf-8")
]

if __name__ == "__main__":  # Cython's worker processes may import this file
    Path("build/c").mkdir(parents=True, exist_ok=True)
    setup(
        ext_modules=cythonize(
            [*kernels, extension(SHARED, Path("build/c/_cython.c"))],
            build_dir="build/c",
            include_path=[str(SOURCE)],
            shared_utility_qualified_name=SHARED,
            nthreads=os.cpu_count() or 0,
            compiler_directives={
                "language_level": 3,
                "boundscheck": True,
                "wraparound": False,
                "initializedcheck": False,
                "show_performance_hints": False,
            },
        ),
        options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": os.cpu_count()}},
    )
