"""What every command does alike. A new command fails here until it has a line in RUNS."""

import os
import re
import shlex
import subprocess

import pytest

import rdmascope
from rdmascope.cli import COMMANDS, DROP_INS, build_parser, progress
from support import COMMAND, LAB, ROOT, run, tool
from terminals import on_terminal

LOSS, SWEEP = LAB / "write_loss.b.pcap", LAB / "ib_ibnetdiscover.pcap"
RUNS = {
    "analyze": [LOSS],
    "dump": [LOSS, "-V", "-c", "40"],
    "connections": [LOSS],
    "mads": [SWEEP],
    "topology": [SWEEP],
    "calls": [LAB / "nvme_of.pcap"],
    "priorities": [LAB / "ucmatose_vlan51_pcp_cm_wrong.pcap"],
    "correlate": [LAB / "write_loss.a.pcap", LOSS],
    "job": [LAB / "write_loss.a.pcap", LOSS],
    "compare": [LAB / "nvme_of.pcap", LOSS],
    "anonymize": [LOSS, "-w", os.devnull],
    "snapshot": [os.devnull],  # refused, whether or not the host has an adapter
    "view": [LOSS],
    "capture": ["-r", LOSS],
    "top": ["-r", LOSS],
    "devices": [],
    "ibdump": ["--from", LOSS, "-w", os.devnull],
    "opapacketcapture": ["--from", ROOT / "tests/stored/opapacketcapture.pcap", "-o", os.devnull],
    "extcap": ["--extcap-interfaces"],
    "fields": ["bth"],
    "explain": ["packet-loss"],
    "demo": [],
    "completion": ["bash"],
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def colours(raw):
    """Codes that set a hue. Greys, which Textual uses in place of colour, are not among them."""
    found = []
    for codes in re.findall(r"\x1b\[([0-9;]*)m", raw.decode(errors="replace")):
        codes = re.sub(r"[34]8;2;(\d+);\1;\1|[34]8;5;(?:0|7|8|15|16|59|102|145|188|23[1-9]|2[45]\d)\b", "", codes)
        found += [code for code in codes.split(";") if re.fullmatch(r"(?:3|4|9|10)[1-68]", code)]
    return found


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(cli, name, monkeypatch):
    ran = cli(name, "--help")
    examples = re.findall(rf"rdmascope ({name}\b[^|>\n);#]*)", ran.out.partition("examples:")[2])
    assert ran.status == 0 and examples
    monkeypatch.setattr("rdmascope.analysis.tuning.read_pairs", lambda path: ())
    for example in examples if name not in DROP_INS else ():
        assert build_parser([name]).parse_args(shlex.split(example.partition("   ")[0])).command == name


def test_version(cli):
    assert cli("--version").out == f"rdmascope {rdmascope.__version__}\n"
    assert f'version = "{rdmascope.__version__}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_pipe_gets_no_colour_and_no_progress(cli, name, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm-256color")
    ran = cli(name, *RUNS[name])
    assert ran.status == (2 if name in ("view", "snapshot") else 0), ran.err
    assert not re.search("[\x1b\r]", ran.out + ran.err)


def shown(name, **variables):
    with on_terminal([*COMMAND, name, *RUNS[name]], **variables) as session:
        if name == "view":
            session.expect("Findings (")
            session.type("q")
        assert session.finish() == (2 if name == "snapshot" else 0), session.text
        return session.raw


@pytest.mark.parametrize("name", COMMANDS)
def test_no_color_is_obeyed(name):
    assert not colours(shown(name, NO_COLOR="1"))


@pytest.mark.parametrize("name", ["analyze", "top", "view"])
def test_a_terminal_gets_colour(name):
    assert colours(shown(name))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rdmascope ana", ["analyze"]),
        ("rdmascope dump --form", ["--format"]),
        ("rdmascope dump x --format p", ["parquet"]),
        ("rdmascope dump x -e reth.", ["reth.dmalen", "reth.r_key", "reth.va"]),
        ("rdmascope explain packet-lo", ["packet-loss"]),
        ("rdmascope view write_loss.b", ["write_loss.b.pcap"]),
        ("rdmascope ibdump --mem", ["--mem-mode"]),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        rdmascope() {{ {shlex.join(COMMAND)} "$@"; }}
        {run("completion", "bash").stdout.decode()}
        COMP_LINE=$1 COMP_POINT=${{#1}} COMP_TYPE=9
        $(complete -p rdmascope | sed 's/.*-F //')
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    done = subprocess.run([tool("bash"), "-c", script, "-", typed], capture_output=True, text=True, cwd=LAB)
    assert sorted(done.stdout.split()) == offered


def test_completion_follows_the_users_shell(cli, monkeypatch):
    monkeypatch.setenv("SHELL", "/usr/bin/fish")
    assert "complete --command rdmascope" in cli("completion").out
    monkeypatch.setenv("SHELL", "/bin/dash")
    assert "name the shell" in cli("completion").err
