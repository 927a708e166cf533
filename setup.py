"""Compiles the kernels: the modules that import `cython`. A failed compile fails the install."""

import ast
import os
import re
from collections.abc import Iterator
from enum import IntEnum, auto
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE = Path("src")
GENERATED = Path("build/include")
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


def enums_in(module: Path, wanted: set[str]) -> Iterator[type[IntEnum]]:
    """Runs only those classes and the module's plain constants, as a build has none of the dependencies."""
    names = {"IntEnum": IntEnum, "auto": auto}
    for node in ast.parse(module.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            exec(ast.unparse(node), names)
        elif isinstance(node, ast.ClassDef) and node.name in wanted and "IntEnum" in map(ast.unparse, node.bases):
            exec(ast.unparse(node), names)
            yield names[node.name]


def declaration(enum: type[IntEnum]) -> str:
    """A constant struct, which the compiler folds away. A C enum's members would have 32 bits, and could not index."""
    name, members = enum.__name__, enum.__members__
    fields, values = " ".join(f"long long m{member};" for member in members), ", ".join(map(str, members.values()))
    return (
        "from libc.stdint cimport int64_t\n\ncdef extern from *:\n"
        f'    "typedef struct {{ {fields} }} enum_{name}_t; '
        f'__attribute__((unused)) static const enum_{name}_t enum_{name} = {{ {values} }};"\n'
        f'    ctypedef struct {name}Members "enum_{name}_t":\n'
        + "".join(f'        int64_t {member} "m{member}"\n' for member in members)
        + f'    {name}Members {name} "enum_{name}"\n'
    )


def write_enums() -> None:
    """`from enums.Flag cimport Flag` gives a kernel the IntEnum of that name as constants of C."""
    wanted = {name for path in SOURCE.rglob("*.pxd") for name in re.findall(r"from enums\.(\w+) ", path.read_text())}
    (folder := GENERATED / "enums").mkdir(parents=True, exist_ok=True)
    (folder / "__init__.pxd").touch()
    declared = [enum for module in SOURCE.rglob("*.py") for enum in enums_in(module, wanted)]
    for name in wanted:
        if len(found := [enum for enum in declared if enum.__name__ == name]) != 1:
            raise SystemExit(f"a kernel needs one IntEnum named {name}, and there are {len(found)}")
        text, path = declaration(found[0]), folder / f"{name}.pxd"
        if not path.exists() or path.read_text() != text:  # a new time stamp would compile its kernels again
            path.write_text(text)


kernels = [
    extension(".".join(path.relative_to(SOURCE).with_suffix("").parts), path)
    for path in sorted(SOURCE.rglob("*.py"))
    if "\nimport cython\n" in path.read_text(encoding="utf-8")
]

if __name__ == "__main__":  # Cython's worker processes may import this file
    Path("build/c").mkdir(parents=True, exist_ok=True)
    write_enums()
    setup(
        ext_modules=cythonize(
            [*kernels, extension(SHARED, Path("build/c/_cython.c"))],
            build_dir="build/c",
            include_path=[str(SOURCE), str(GENERATED)],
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
