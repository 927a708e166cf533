"""What tcpdump and tshark print of a capture, also after a mail client has had it, reads as that capture."""

import quopri
import random
import subprocess
import textwrap
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
from builders import vxlan
from rdmascope.errors import CaptureError
from rdmascope.files.source import FileSource
from support import CONSTRUCTED, LAB, shared, tool, tshark

TAGGED, COOKED, INFINIBAND = LAB / "ucmatose_vlan51_pcp.pcap", LAB / "rping_vlan51_sll2.pcap", LAB / "ib_smpquery.pcap"
VERSION_1, PAUSES = CONSTRUCTED / "iboe_rc_before.pcap", CONSTRUCTED / "pause_storm.pcap"
TRANSPORT = ["bth.opcode", "bth.psn", "payload", "invariant.crc.status", "macc.cbfc.pause_time.c3", "rdma.status"]


@cache
def tcpdump(path, flags):
    command = [tool("tcpdump"), "-nr", path, "-c", "30", *flags.split()]
    return subprocess.run(command, capture_output=True, text=True, check=True, env={"TZ": "UTC"}).stdout


@cache
def wireshark(path, flags):
    return tshark(path, "-c", "30", *flags.split())


def read(path, chunk_bytes=1 << 20):
    return [
        (batch.packet(row), *batch.frames[["wire", "link", "time_ns"]][row].tolist())
        for batch in FileSource([path], chunk_bytes).batches()
        for row in range(len(batch))
    ]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "dump.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def fields(cli, path, names):
    ran = cli("dump", path, "-c", 30, *(word for name in names for word in ("-e", name)))
    assert ran.status == 0, ran.err
    return ran.lines


@pytest.mark.parametrize("path", [TAGGED, VERSION_1, PAUSES], ids=lambda path: path.stem)
@pytest.mark.parametrize("flags", ["-ex", "-eX", "-xx", "-exx", "-XX", "-evvX", "-# -eXX"])
def test_tcpdump_with_a_link_header_gives_back_the_file(saved, path, flags):
    assert read(saved(tcpdump(path, f"-tt {flags}"))) == read(path)[:30]


@pytest.mark.parametrize("path", [TAGGED, VERSION_1, PAUSES, COOKED, INFINIBAND], ids=lambda path: path.stem)
@pytest.mark.parametrize("flags", ["-x", "-X", "-vvx", "-ex", "-xx", "-qex", "-tttt -x"])
def test_any_tcpdump_text_keeps_the_transport_and_the_times(cli, saved, path, flags):
    names = TRANSPORT if path == INFINIBAND else [*TRANSPORT, "frame.time_relative"]
    assert fields(cli, saved(tcpdump(path, flags)), names) == fields(cli, path, names)


@pytest.mark.parametrize("path", [TAGGED, VERSION_1])
def test_a_tag_that_tcpdump_left_out_is_unknown_and_not_absent(cli, saved, path):
    exchanges = cli("priorities", saved(tcpdump(path, "-x")), "--json").json["exchanges"]
    assert {use["tagged"] for exchange in exchanges for use in exchange["uses"]} == {None}


@pytest.mark.parametrize("path", [TAGGED, COOKED, INFINIBAND, LAB / "nfs_rdma.pcap"], ids=lambda path: path.stem)
def test_wireshark_with_details_gives_back_the_file(saved, path):
    assert read(saved(wireshark(path, "-xV"))) == read(path)[:30]


def test_summary_lines_give_times_and_bare_hex_says_that_it_has_none(cli, saved):
    names = [*TRANSPORT, "frame.len", "frame.time_relative"]
    assert fields(cli, saved(wireshark(TAGGED, "-xP")), names) == fields(cli, TAGGED, names)
    bare = saved(wireshark(TAGGED, "-x"))
    assert [packet[:3] for packet in read(bare)] == [packet[:3] for packet in read(TAGGED)[:30]]
    assert "no time" in cli("dump", bare).err


def wrapped(text, width):
    lines = (textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False) for line in text.splitlines())
    return "".join(f"{piece}\n" for pieces in lines for piece in pieces or [""])


COMMIT = "3f786850e387550fdab836ed7e6dc881de23001b"
MAILED = {
    "quoted": lambda text: textwrap.indent(text, "> > "),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "squeezed": lambda text: "\n".join(" ".join(line.split()) for line in text.splitlines()),
    "coloured": lambda text: "".join(f"\x1b[1;31m{line}\x1b[0m\n" for line in text.splitlines()),
    "no-break": lambda text: text.replace(" ", "\xa0"),
    "latin-1": lambda text: f"Grüße\n{text}".replace("  ", " \xa0").encode("latin-1", "replace"),
    "prose": lambda text: f"Hi,\n\n2011 12 25 add a face\n{COMMIT}\n\n{text}2011\nad hoc, as of\n{COMMIT}\n-- \nBob\n",
    "saved-mail": lambda text: b"Content-Transfer-Encoding: quoted-printable\n\n" + quopri.encodestring(text.encode()),
    **{name: lambda text, name=name: text.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le")},
    **{f"wrapped-{n}": lambda text, n=n: textwrap.indent(wrapped(text, n), "> ") for n in (30, 40, 50, 60, 72)},
}


@pytest.mark.parametrize("change", MAILED)
@pytest.mark.parametrize(("printer", "flags"), [(tcpdump, "-ex"), (tcpdump, "-eX"), (wireshark, "-xP")])
def test_a_mail_client_changes_nothing(saved, printer, flags, change):
    text = printer(TAGGED, flags)
    clean = read(saved(text))
    assert len(clean) == 30
    assert read(saved(MAILED[change](text)), chunk_bytes=301) == clean


def lines_of(raw, width, show):
    return "".join(show(at, raw[at : at + width]) + "\n" for at in range(0, len(raw), width))


PLAIN = {
    "stream": lambda raw: raw.hex() + "\n",
    "spaced": lambda raw: raw.hex(" ").upper() + "\n",
    "colons": lambda raw: raw.hex(":") + "\n",
    "rows": lambda raw: lines_of(raw, 16, lambda _, row: row.hex(" ")),
    "words": lambda raw: lines_of(raw, 16, lambda _, row: row.hex(" ", -2)) + "\n",
    "xxd -p": lambda raw: lines_of(raw, 30, lambda _, row: row.hex()),
    "folded": lambda raw: lines_of(raw, 38, lambda _, row: row.hex()),
    "od": lambda raw: lines_of(raw, 16, lambda at, row: f"{at:06x} {row.hex(' ')}") + f"{len(raw):06x}\n",
    "c": lambda raw: "char pkt[] = {\n" + lines_of(raw, 8, lambda _, row: "".join(f"{b:#04x}, " for b in row)) + "};\n",
}


@pytest.mark.parametrize("path", [TAGGED, INFINIBAND], ids=lambda path: path.stem)
@pytest.mark.parametrize("form", PLAIN)
def test_plain_hex(saved, path, form):
    packets = [packet[:3] for packet in read(path)]
    assert [packet[:3] for packet in read(saved("".join(PLAIN[form](raw) for raw, *_ in packets)))] == packets


def test_cut_packets_a_line_each_stay_apart_and_get_their_wire_length_from_their_headers(saved):
    packets = [(raw[:64], wire) for raw, wire, *_ in read(TAGGED)]
    assert [packet[:2] for packet in read(saved("".join(f"{raw.hex()}\n" for raw, _ in packets)))] == packets


@pytest.mark.parametrize("tail", [b"ab", b"cafe", b"00 11", b"0123456789abcdef", b"12:00:00.000001 "])
@pytest.mark.parametrize("change", ["crlf", "squeezed", "wrapped-60"])
def test_a_text_column_that_looks_like_hex_adds_no_bytes(tmp_path, saved, tail, change):
    frame = p.ethernet(0x0800, p.ip(17, p.udp(bytes(6) + tail, 9, 9)))
    (path := tmp_path / "tail.pcap").write_bytes(p.pcap([frame] * 2))
    assert [packet[0] for packet in read(saved(MAILED[change](tcpdump(path, "-XX"))))] == [frame] * 2


@pytest.mark.parametrize("flags", ["-x", "-ex"])
def test_a_tag_inside_a_tunnel_stays_inside(cli, tmp_path, saved, flags):
    inner = p.roce_v1(p.bth(p.SEND_ONLY, 17, 5), vlan=51, pcp=3)
    (path := tmp_path / "vxlan.pcap").write_bytes(p.pcap([vxlan(inner)]))
    text = saved(tcpdump(path, flags))
    assert fields(cli, text, ["vlan.priority", "bth.psn"]) == ["3\t5"]
    assert read(text)[0][0] == vxlan(inner) or flags == "-x"


@cache
def awkward_frames():
    """Their text columns hold hex digits, spaces and quotation marks, and their last rows have every length."""
    draw = random.Random(5)
    tails = (bytes(draw.choices(b"01ab0f >|.\0", k=size)) for size in range(18, 48))
    return [p.ethernet(0x0800, p.ip(17, p.udp(tail, 9, 9))) for tail in tails]


@pytest.fixture(scope="module")
def awkward_capture(tmp_path_factory):
    (path := tmp_path_factory.mktemp("text") / "awkward.pcap").write_bytes(p.pcap(awkward_frames()))
    return path


@given(st.integers(24, 90), st.booleans(), st.sampled_from([(tcpdump, "-eX"), (tcpdump, "-xx"), (wireshark, "-xP")]))
def test_any_wrapping_keeps_every_byte(awkward_capture, saved, width, squeeze, printer):
    text = printer[0](awkward_capture, printer[1])
    text = wrapped(MAILED["squeezed"](text) if squeeze else text, width)
    assert [packet[0] for packet in read(saved(text))] == awkward_frames()


def test_an_address_that_looks_like_an_ethertype_is_still_ip(cli, saved):
    packet = p.roce_ip(p.bth(p.SEND_ONLY, 17, 5), src="8.0.69.0")
    assert fields(cli, saved(packet.hex()), ["ip.src", "bth.psn"]) == ["8.0.69.0\t5"]


FRAME = p.roce(p.bth(p.SEND_ONLY, 17, 5), vlan=51, pcp=3)
ROWS = lines_of(FRAME, 16, lambda at, row: f"\t{at:#06x}:  {row.hex(' ', -2)}")


def test_time_goes_on_past_midnight(saved):
    first, second = read(saved(f"23:59:59.999999 IP\n{ROWS}00:00:00.000001 IP\n{ROWS}"))
    assert second[3] - first[3] == 2000


@pytest.mark.parametrize(
    ("bad", "line", "cause"),
    [
        (ROWS.replace("0x0010", "0x0020"), 7, "0x0010 is due"),
        (ROWS.replace("8100", "81oo"), 7, "0x000c is due"),
        (ROWS.replace("0200", "02oo", 1), 6, "not hex"),
        (p.bth(p.SEND_ONLY, 17, 5, payload=bytes(40)).hex(), 6, "which header"),
        ("60000000001011400000000086dd6000000000201140" + "00" * 12, 6, "Ethernet header or with an IP header"),
        ("0" * (1 << 20) + "00", 6, "1,048,576 characters"),
        ("00" * 262_145, 6, "262,144 bytes"),
        (f"00:00:00.000009 IP\n{ROWS}00:00:00.000002 IP\n{ROWS}", 12, "-ttt"),
        (f"2024-02-30 00:00:00.000009 IP\n{ROWS}", 7, "not a date"),
        ("00:00:01.000000 0:0:0:0:0:1 > 0:0:0:0:0:2, length 62: vlan 51, p 2,\n" + FRAME[14:].hex(), 7, "priority 3"),
    ],
    ids=range(10),
)
def test_doubtful_text_names_its_line_after_the_packets_before_it(saved, bad, line, cause):
    batches = FileSource([saved(f"00:00:00.000000 IP\n{ROWS}{bad}")]).batches()
    assert next(batches).packet(0) == FRAME
    with pytest.raises(CaptureError, match=f"dump.txt: line {line}: .*{cause}"):
        list(batches)


def test_tcpdump_without_hex_is_told_what_it_lacks(cli, saved):
    ran = cli("analyze", saved(tcpdump(TAGGED, "-e")))
    assert ran.status == 2
    assert "-xx" in ran.err


def test_the_mail_about_priority_bits_opens_unedited(cli):
    report = cli("priorities", shared("background/iboe-priority-bits.txt"), "--json").json
    flagged = ["priority-cm-mismatch" in exchange["findings"] for exchange in report["exchanges"]]
    assert flagged == ([False] + [True] * 7 + [False] * 8) * 2
    finding = report["findings"][0]
    assert (finding["code"], finding["count"], finding["confidence"]) == ("priority-cm-mismatch", 14, "likely")
    assert finding["connection"] is None
    assert finding["details"]["sl_shift"]
