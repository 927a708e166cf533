"""One target under atheris, for run.py: `engine.py TARGET source|compiled LIBFUZZER-OPTION...`."""

import os
import sys
from pathlib import Path

import atheris

HANG_SECONDS = 60


def main(name, kernels, *options):
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from uncompiled import prefer_source

    # Never switched off, as commands import their modules when they run.
    atheris.instrument_imports(include=["rdmascope"]).__enter__()
    if kernels == "source":
        prefer_source()  # atheris sees only the branches of Python code
    from targets import TARGETS

    target = TARGETS[name]
    atheris.Setup([sys.argv[0], f"-max_len={target.longest}", f"-timeout={HANG_SECONDS}", *options], target.run)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
