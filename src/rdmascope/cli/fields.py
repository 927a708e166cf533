"""List the fields that filters and `dump -e` accept. The `infiniband.` prefix is optional everywhere."""

import argparse
import fnmatch

from rdmascope.cli import DONE
from rdmascope.decode import catalog
from rdmascope.errors import RdmascopeError
from rdmascope.filter.literals import name_key
from rdmascope.present.reference import field_type

EXAMPLES = """
  rdmascope fields aeth
  rdmascope fields 'cm.*.startpsn'
  rdmascope fields bth.opcode        one field, with the names of its values
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", nargs="?", default="", metavar="PATTERN", help="part of a name, or a glob")


def run(args: argparse.Namespace) -> int:
    pattern = args.pattern.lower().removeprefix("infiniband.")
    if found := catalog.find(pattern):
        pattern = found.name.removeprefix("opa.") if found.omni_path_only else found.name
    entries = [entry for name, entry in sorted(catalog.FIELDS.items()) if fnmatch.fnmatchcase(name, f"*{pattern}*")]
    entries = entries or [entry for entry in catalog.FIELDS.values() if pattern in entry.field.doc.lower()]
    if not entries:
        raise RdmascopeError(catalog.unknown(args.pattern))
    width = max(len(entry.name) for entry in entries)
    for entry in entries:
        print(f"{entry.name:{width}}  {field_type(entry):14}  {entry.field.doc}")
        if entry.name == pattern:
            for value, name in sorted(entry.value_names):
                print(f"    {value:5}  {name_key(name).upper()}")
    return DONE
