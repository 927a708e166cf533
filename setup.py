"""Compiles the kernels: the modules that import `cython`. A failed compile fails the install."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE = Path("src")
PYTHON_3_11 = "0x030B0000"

kernels = [
    Extension(
        ".".join(path.relative_to(SOURCE).with_suffix("").parts),
        [str(path)],
        define_macros=[("Py_LIMITED_API", PYTHON_3_11)],
        py_limited_api=True,
        extra_compile_args=["-O2", "-g0", "-fwrapv"],
    )
    for path in sorted(SOURCE.rglob("*.py"))
    if "\nimport cython\n" in path.read_text(encoding="utf-8")
]

if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        ext_modules=cythonize(
            kernels,
            build_dir="build/c",
            include_path=[str(SOURCE)],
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
