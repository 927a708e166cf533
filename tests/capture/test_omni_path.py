"""The opapacketcapture drop-in: its rule files, and the hfi1 device through a stand-in."""

import errno
import fcntl
import os
import socket
import struct
from ctypes import string_at

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
import support
from rdmascope.capture.rules import parse_rules
from rdmascope.errors import RdmascopeError
from rdmascope.filter.evaluate import Filter

DEVICE = "/dev/hfi1_diagpkt0"
MIXED = support.CONSTRUCTED / "omni_path_9b_and_16b.pcap"


def inbound(transport, **link):
    """A 9B packet after its capture header."""
    packet = p.infiniband(transport, **link)[:-2]
    return struct.pack("<BB6xQ", 1, 1, 2 << 12 | len(packet) // 4) + packet


RECORDS = [
    inbound(p.bth(p.SEND_ONLY, 9, 0, payload=bytes(256), pkey=0x8001), slid=1, dlid=16, sl=2),
    inbound(p.bth(0x24, 20, 1, pkey=0x0001), slid=16, dlid=1, sl=2),
    inbound(p.mad(0x04, 1, 0x12, tid=0xAABBCCDD_00000007), slid=2, dlid=16),
    inbound(p.mad(0x81, 1, 0x15, tid=0x00000007_AABBCCDD), slid=3, dlid=17),
]


class Driver:
    """In place of the device, a socket that gives one record a read. It ends after the last."""

    def __init__(self, monkeypatch):
        self.records, self.filters, self.flags, self.open_error, self.ioctl_error = RECORDS, [], None, None, None
        real_open = os.open
        monkeypatch.setattr(os, "open", lambda path, *rest: (self.open if path == DEVICE else real_open)(path, *rest))
        monkeypatch.setattr(fcntl, "ioctl", self.ioctl)

    def open(self, path, flags):
        if self.open_error:
            raise OSError(self.open_error, os.strerror(self.open_error))
        self.flags = flags
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours:
            for record in self.records:
                ours.send(record)
        return theirs.detach()

    def ioctl(self, descriptor, request, command):
        if self.ioctl_error or request != 0x1B84:
            raise OSError(self.ioctl_error or errno.ENODEV, "refused")
        opcode, length, address = struct.unpack("=iiQ", command)
        self.filters.append((opcode, string_at(address, length)))


@pytest.fixture
def driver(monkeypatch, sysfs):
    return Driver(monkeypatch)


@pytest.fixture
def run(cli, driver, stored, tmp_path, monkeypatch):
    """Gives the result, with the indexes of the records that were written as `kept`."""
    monkeypatch.chdir(tmp_path)

    def with_rules(*args, source=("-d", DEVICE), **files):
        for flag, text in files.items():
            (tmp_path / f"{flag}.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        ran = cli("opapacketcapture", *source, *args, *(word for flag in files for word in (f"-{flag}", f"{flag}.txt")))
        records = [raw[16:] for raw in stored(MIXED)] if "--from" in source else RECORDS
        if not ran.status and driver.records is RECORDS:
            ran.kept = [records.index(raw[16:]) for raw in stored(tmp_path / "packetDump.pcap")]
        return ran

    return with_rules


def test_the_device_is_read_only_and_the_file_has_the_layout(run, driver, tmp_path):
    assert run().kept == [0, 1, 2, 3]
    assert driver.flags & os.O_ACCMODE == os.O_RDONLY
    raw, size = (tmp_path / "packetDump.pcap").read_bytes(), len(RECORDS[0])
    assert raw[:24] == struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 197)
    seconds, nanoseconds, captured, wire, fraction, erf_seconds = struct.unpack_from("<6I", raw, 24)
    assert (seconds, captured, wire) == (erf_seconds, 16 + size, 16 + size)
    assert nanoseconds == round(fraction * 10**9 / 2**32)
    assert raw[48:56] == struct.pack(">BBHHH", 28, 5, 16 + size, 0, size)
    assert support.tshark_fields("packetDump.pcap", ["opa.9b.slid"])[:2] == [["0x0001"], ["0x0010"]]


def test_the_debug_tool_gets_a_capture_header(run, driver, stored, tmp_path):
    driver.records = [RECORDS[0][16:]]
    run("-m", "1")
    assert [raw[16:] for raw in stored(tmp_path / "packetDump.pcap")] == [b"\1\2" + bytes(14) + RECORDS[0][16:]]


def test_capture_takes_the_adapter_by_name(cli, driver, sysfs):
    sysfs("hfi1_0", "hfi1", "InfiniBand")
    assert len(cli("capture", "-i", "hfi1_0").lines) == 4


@pytest.mark.parametrize(
    ("code", "remedy"), [(errno.EBUSY, "fuser"), (errno.EACCES, "sudo"), (errno.ENOENT, "modprobe")]
)
def test_a_device_that_will_not_open(run, driver, code, remedy):
    driver.open_error = code
    assert remedy in run().err


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ("SLID 16", [1]),
        ("DLID 0x10", [0, 2]),
        ("DLID 016", [0, 2]),
        ("!DLID 16", [1, 3]),
        ("~ dlid\t16 # not this one", [1, 3]),
        ("MCLASS 0X81", [3]),
        ("!MCLASS 4", [0, 1, 3]),
        ("MCLASS 0", []),  # QP 9 carries no MAD
        ("QP 20", [1]),
        ("PTYPE RC", [0]),
        ("ptype uc", [1]),
        ("PTYPE RD", []),
        ("PTYPE UD", [2, 3]),
        ("SVCLEV 2", [0, 1]),
        ("PKEY 0x8001", [0, 1]),
        ("PKEY 65535", [2, 3]),
        ("ATTRID 0x15", [3]),
        ("TRANSIDH 0xaabbccdd", [2]),
        ("TRANSIDL 0xaabbccdd", [3]),
        ("DLID 16\nPTYPE UD", [2]),
        ("DLID 16\nPTYPE UD\nCond Or", [0, 2, 3]),
        ("\ufeff!SLID 1\r\n\r\n# note\r\n!SLID 2\r\n", [1, 3]),
        ("SLID 1\rCOND OR\rSLID 2".encode("utf-16"), [0, 2]),
        (b"SLID 1 # caf\xe9", [0]),
        ("", [0, 1, 2, 3]),
        ("COND OR", []),
    ],
)
def test_filter_files(run, rules, kept):
    assert run(f=rules).kept == kept


@pytest.mark.parametrize(
    ("rules", "kept"),
    [("SLID 1179844", [4, 6]), ("MCLASS 3", [6, 7]), ("PTYPE RC", [0, 1, 4, 5]), ("QP 1", [2, 3, 6, 7])],
)
def test_rules_hold_for_16b_packets(run, rules, kept):
    assert run(f=rules, source=("--from", MIXED)).kept == kept


def test_the_trigger_sees_rejected_packets_and_the_lag_counts_them(run):
    assert run("-l", "1", f="COND AND\nDLID 16", t="COND OR\nQP 20").kept == [0, 2]
    assert run("-l", "0", t="QP 20").kept == [0, 1]
    assert run("-l", "0", t="# never fires").kept == [0, 1, 2, 3]
    assert run("-p", "1", f="PTYPE UD").kept == [2]


def test_an_indented_rule_is_skipped_aloud(run):
    ran = run(f="DLID 16\n SLID 2\n some words")
    assert ran.kept == [0, 2]
    assert ran.err.count("skipped") == ran.err.count("f.txt: line 2: skipped") == 1


@pytest.mark.parametrize(
    ("files", "filters"),
    [
        ({"f": "MCLASS 4\n!SLID 9\nDLID 16\nSVCLEV 0"}, [(1, struct.pack("=H", 16))]),
        ({"f": "SVCLEV 2"}, [(5, b"\2")]),
        ({"f": "DLID 16"}, []),  # the driver would misread 16B packets
        ({"f": "SVCLEV 2\nSLID 3\nCOND OR"}, []),
        ({"f": "!SVCLEV 2"}, []),
        ({"f": "SVCLEV 2", "t": "SLID 3"}, []),
    ],
)
def test_the_driver_filters_only_where_it_cannot_lose_a_packet(run, driver, files, filters):
    assert run(**files).status == 0
    assert driver.filters == filters


def test_a_refused_driver_filter_changes_no_result(run, driver):
    driver.ioctl_error = errno.EPERM
    ran = run(f="SVCLEV 2")
    assert ran.kept == [0, 1]
    assert "filters alone" in ran.err


@pytest.mark.parametrize(
    "rule", ["NOT DLID 1", "DLID", "DLID 1 2", "DLID -1", "DLID ten", "SVCLEV 16", "PTYPE XRC", "COND OR", "!", "LID 3"]
)
def test_a_bad_rule_names_its_file_and_line(run, tmp_path, rule):
    ran = run(t=f"COND AND\n\n{rule}\n")
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert "t.txt: line 3: " in ran.err
    assert not (tmp_path / "packetDump.pcap").exists()


def test_the_longest_file_compiles(run):
    assert run(f="".join(f"!TRANSIDH {number}\n" for number in range(200))).kept == [0, 1, 2]
    assert "line 201" in run(f="QP 1\n" * 201).err


def test_verbosity(run):
    assert [len(run(flag, f="QP 20").lines) for flag in ("-v", "-vv")] == [0, 1]
    assert [run(flag, f="QP 20").out.count("\n0000 ") for flag in ("-vvv", "-vvvv")] == [1, 4]


WORDS = st.sampled_from(["DLID ", "PKEY ", "PTYPE ", "TRANSIDH ", "COND ", "OR", "UD", "!", "0x", "7", "f", "#", "\n"])


@given(st.lists(WORDS | st.characters(), max_size=8).map("".join))
def test_any_text_gives_a_filter_or_one_message(text):
    try:
        expression = parse_rules(text, "rules").as_filter()
    except RdmascopeError as error:
        assert str(error).isprintable()
    else:
        assert Filter(expression).fields()
