"""`python tests/uncompiled.py COMMAND ...` is `rdmascope COMMAND ...` with every kernel run as plain Python."""

import sys
import warnings
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from importlib.util import find_spec


def prefer_source():
    """Call it before anything imports rdmascope."""
    (package,) = find_spec("rdmascope").submodule_search_locations

    def source_only(folder):
        if not folder.startswith(package):
            raise ImportError
        return FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))

    sys.path_hooks.insert(0, source_only)
    warnings.filterwarnings("ignore", "overflow encountered in scalar")  # hashes wrap on purpose, as in C


if __name__ == "__main__":
    prefer_source()
    from rdmascope.cli import main

    sys.exit(main())
