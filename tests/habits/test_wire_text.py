"""Text from the wire and file names stay text, in a terminal and in a spreadsheet."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mad_packets as m
import packets as p
from rdmascope.present.export import spreadsheet_safe

NAME = "a\x1b]0;b\x07\x9b2J\u202e\r[red]".encode()
FIELD = "nodedescription.nodestring"


def named(name):
    """A node gives its name, and then has a connection with an RNR NAK, so that findings mention it."""
    answers = [(m.NODE_INFO, m.node_info(7)), (m.NODE_DESCRIPTION, name), (m.PORT_INFO, m.port_info(1))]
    mads = [
        m.smp(m.GET | bit, attribute, data if bit else b"", tid=attribute)
        for attribute, data in answers
        for bit in (0, m.RESPONSE)
    ]
    refusal = p.infiniband(p.bth(p.ACKNOWLEDGE, 18, 5, p.aeth(0x2C)), 2, 1)
    return [*mads, p.infiniband(p.bth(p.SEND_ONLY, 17, 5)), refusal]


@pytest.mark.parametrize(
    "command",
    ["dump", "dump -V -x", f"dump -e {FIELD}", "analyze --all", "connections -V", "topology", "top -r", "capture -r"],
)
def test_no_control_character_reaches_the_terminal(cli, tmp_path, command):
    ran = cli(*command.split(), m.write(tmp_path, named(NAME)))
    assert ran.status == 0 and r"a\x1b]0;b\x07" in ran.out
    assert (ran.out + ran.err).replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.parametrize("command", ["dump", "analyze", "mads", "calls", "top -r", "capture -r"])
def test_nor_does_one_in_a_file_name(cli, tmp_path, command):
    ran = cli(*command.split(), tmp_path / NAME.decode())
    assert ran.status == 2 and r"a\x1b]0;b" in ran.err and ran.err.rstrip("\n").isprintable()


@pytest.mark.parametrize("style", ["csv", "tsv"])
@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", '"=1"', "\t=1", "\r=1", "a,=1", "a\n=1"])
def test_no_cell_is_a_formula(cli, tmp_path, style, text):
    path = m.write(tmp_path, [m.smp(m.GET | m.RESPONSE, m.NODE_DESCRIPTION, text.encode())])
    out = cli("dump", path, "-e", "frame.number", "-e", FIELD, "--format", style).out
    *_, (number, cell) = csv.reader(io.StringIO(out), delimiter="," if style == "csv" else "\t")
    assert number == "1" and "1" in cell and cell.lstrip()[0] not in "=+-@"


@given(st.text(" \"'=+-@\t\r\n\x1ba"))
def test_any_text_is_made_safe(text):
    cell = spreadsheet_safe(text)
    assert cell.isprintable() and not cell.lstrip(' "').startswith(tuple("=+-@"))
