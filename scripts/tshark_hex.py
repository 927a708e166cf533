"""Rewrite the table at the end of present/tshark.py from `tshark -G fields`. Run it after adding fields."""

import subprocess
import textwrap
from collections import defaultdict
from pathlib import Path

from rdmascope.decode import catalog
from rdmascope.layout import Kind
from rdmascope.present import tshark

OPENING = "_HEXADECIMAL = {\n"


def hexadecimal_fields() -> dict[int, dict[str, set[str]]]:
    """By number of digits, and then by header."""
    found: dict[int, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    listed = subprocess.run(["tshark", "-G", "fields"], capture_output=True, text=True, check=True).stdout
    for _, _, name, kind, _, base, *_ in (line.split("\t") for line in listed.splitlines() if line[0] == "F"):
        entry = catalog.find(name) if name.islower() else None
        if entry and entry.kind <= Kind.HEX and kind.startswith("FT_UINT") and base.startswith("BASE_HEX"):
            header, _, member = entry.name.rpartition(".")
            found[int(kind.removeprefix("FT_UINT")) // 4][header].add(member)
    return found


if __name__ == "__main__":
    path, table = Path(tshark.__file__), ""
    for digits, headers in sorted(hexadecimal_fields().items()):
        words = " ".join(f"{header}: {' '.join(sorted(members))}" for header, members in sorted(headers.items()))
        lines = textwrap.indent(textwrap.fill(words, 110, break_on_hyphens=False), " " * 8)
        table += f'    {digits}: """\n{lines}\n    """,\n'
    path.write_text(path.read_text(encoding="utf-8").partition(OPENING)[0] + OPENING + table + "}\n", encoding="utf-8")
