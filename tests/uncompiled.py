"""`python tests/uncompiled.py COMMAND ...` is `rdmascope COMMAND ...` with every kernel run as plain Python."""

import sys
import warnings
from importlib import import_module
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from importlib.util import find_spec


class Row:
    """A C pointer to a struct. A NumPy record gives 32-bit numbers, which overflow where a kernel's locals do not."""

    def __init__(self, record):
        vars(self)["_record"] = record

    def __getattr__(self, name):
        return int(self._record[name])

    def __setattr__(self, name, value):
        self._record[name] = value


def prefer_source():
    """Call it before anything imports rdmascope."""
    (package,) = find_spec("rdmascope").submodule_search_locations

    def source_only(folder):
        if not folder.startswith(package):
            raise ImportError
        return FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))

    sys.path_hooks.insert(0, source_only)
    warnings.filterwarnings("ignore", "overflow encountered in scalar")  # hashes wrap on purpose, as in C
    import_module("rdmascope.native").address = Row


if __name__ == "__main__":
    prefer_source()
    from rdmascope.cli import main

    sys.exit(main())
