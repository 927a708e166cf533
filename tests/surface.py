"""What the user docs promise to programs, a line each. Run this file to bring stored/surface.txt up to date."""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import re
from pathlib import Path

import rdmascope
from rdmascope import cli
from rdmascope.analysis.judging import RULES, THRESHOLDS
from rdmascope.analysis.rows import ConnectionRow, Direction
from rdmascope.decode import catalog
from rdmascope.facts.finding import Finding

ROOT = Path(__file__).resolve().parents[1]
FOR_DEVELOPERS = ("architecture", "benchmark", "contributing", "fuzzing", "lab")
STORED = Path(__file__).with_name("stored") / "surface.txt"
LAB, CONSTRUCTED = (Path(__file__).with_name("captures") / name for name in ("lab", "constructed"))
JSON_RUNS = [
    ("analyze", LAB / "write_loss.a.pcap"),
    ("analyze", LAB / "read_bw.pcap"),
    ("analyze", CONSTRUCTED / "congestion_answered.pcap"),
    ("analyze", CONSTRUCTED / "pause_storm.pcap", "--link-speed", "100G"),
    ("analyze", "--each", LAB / "write_loss.a.pcap"),
    ("connections", LAB / "write_loss.a.pcap"),
    ("mads", LAB / "ib_perfquery.pcap"),
    ("topology", LAB / "ib_opensm_sweep.pcap"),
    ("calls", LAB / "nvme_of.pcap"),
    ("priorities", LAB / "ucmatose_vlan51_pcp_cm_wrong.pcap"),
    ("correlate", LAB / "write_loss.a.pcap", LAB / "write_loss.b.pcap"),
]


def _callable_lines(name, member):
    yield f"python {name}"
    if inspect.isfunction(member):
        for at, parameter in enumerate(inspect.signature(member).parameters.values()):
            place = "" if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD) else f" at {at}"
            yield f"python {name}({parameter.name}{place})"


def _python():
    for name in rdmascope.__all__:
        found = getattr(rdmascope, name)
        yield from _callable_lines(name, found)
        for member, value in vars(found).items() if inspect.isclass(found) else ():
            if not member.startswith("_"):
                yield from _callable_lines(f"{name}.{member}", value)
    report = rdmascope.open(LAB / "write_loss.a.pcap").analyze()
    yield from (f"python Report.{name}" for name in vars(report) if not name.startswith("_"))
    for kind in (Finding, ConnectionRow, Direction):
        yield from (f"python {kind.__name__}.{field.name}" for field in dataclasses.fields(kind))


def _commands():
    (commands,) = (
        a for a in cli.build_parser(list(cli.COMMANDS))._actions if isinstance(a, argparse._SubParsersAction)
    )
    for name, parser in commands.choices.items():
        yield f"command {name}"
        yield from (f"command {name} {flag}" for action in parser._actions for flag in action.option_strings)


def _keys(value, path):
    if isinstance(value, list):
        for element in value:
            yield from _keys(element, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _keys(inner, f"{path}.{key}")


def _json():
    for arguments in JSON_RUNS:
        with contextlib.redirect_stdout(io.TextIOWrapper(printed := io.BytesIO())):
            assert cli.main([*map(str, arguments), "--json"]) == 0
            document = json.loads(printed.getvalue())
        yield from _keys(document, f"json {arguments[0]}")


def current():
    names = (("field", catalog.FIELDS), ("finding", RULES), ("threshold", THRESHOLDS))
    return {*_python(), *_commands(), *_json(), *(f"{kind} {name}" for kind, listed in names for name in listed)}


def stored():
    return set(STORED.read_text().splitlines())


def named_in(text, lines):
    """Those whose own name, such as a flag, a key or a parameter, is a word of the text."""
    words = {part for word in re.findall(r"[\w.-]+", text) for part in (word.strip("."), *word.split("."))}
    return {line for line in lines if _name(line) in words}


def _name(line):
    name = re.sub(r" at \d+", "", line).rstrip(")").replace("(", " ").split()[-1]
    return name.rpartition(".")[2] if line.startswith(("python", "json")) else name


def promised(existing):
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*.md") if page.stem not in FOR_DEVELOPERS)]
    return named_in("\n".join(page.read_text(encoding="utf-8") for page in pages), existing)


def broken(existing, earlier, changelog):
    """Earlier promises that are gone, and that no upgrade step of the coming release names as code."""
    unreleased = changelog.partition("\n## Unreleased")[2].partition("\n## ")[0]
    steps = unreleased.partition("### Upgrade steps")[2].partition("\n#")[0]
    return (gone := earlier - existing) - named_in(" ".join(re.findall("`(.*?)`", steps)), gone)


def changelog():
    return (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


if __name__ == "__main__":
    now = current()
    STORED.write_text("".join(f"{line}\n" for line in sorted(promised(now) | broken(now, stored(), changelog()))))
