import csv
import ipaddress
import os
import random
import struct
import subprocess
import sys
import zlib

import pytest

import mad_packets as m
import packets as p
from rdmascope.anonymize.anonymizer import Anonymizer
from rdmascope.anonymize.pseudonyms import Pseudonyms, Replaced
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from support import CAPTURES, LAB, ROOT, run
from upper import smb
from upper.traffic import Wire

LOSS = LAB / "write_loss.a.pcap"
SECRET = b"the quarterly results, which nobody may see"


@pytest.fixture
def copied(cli, tmp_path):
    def copy(packets, link=1):
        (tmp_path / "in.pcap").write_bytes(p.pcap(packets, link))
        ran = cli("anonymize", tmp_path / "in.pcap", "-w", tmp_path / "out.pcap", "--force", "--key", tmp_path / "key")
        assert ran.status == 0, ran.err
        link, records = p.read_pcap((tmp_path / "out.pcap").read_bytes())
        return [raw[16:] if link == 197 else raw for _, raw, _ in records]

    return copy


def translated(text, table):
    for row in csv.DictReader(table.read_text().splitlines()):
        text = text.replace(row["pseudonym"], row["original"])
    return text


@pytest.mark.parametrize("name", ["write_loss.a", "cm_reject", "rping_v6", "nvme_of", "nfs_rdma", "write_bw_4qp"])
@pytest.mark.parametrize("command", ["analyze", "calls"])
def test_the_map_turns_the_report_of_the_copy_into_that_of_the_original(cli, tmp_path, name, command):
    out, table = tmp_path / "out.pcap", tmp_path / "map.csv"
    assert "same findings" in cli("anonymize", LAB / f"{name}.pcap", "-w", out, "--map", table).err
    assert translated(cli(command, out, "--json").out, table) == cli(command, LAB / f"{name}.pcap", "--json").out
    assert table.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["sflow_drops", "pmacct_write_loss_1in1"])
def test_sflow_gives_the_same_report_under_other_names(cli, tmp_path, name):
    out, table, path = tmp_path / "out.pcap", tmp_path / "map.csv", CAPTURES / f"sflow/{name}.pcap.gz"
    cli("anonymize", path, "-w", out, "--map", table)
    copy, original = (cli("analyze", one, "--json").out for one in (out, path))
    assert copy != original == translated(copy, table)


def test_smb_calls_are_the_same_without_names_or_data(cli, tmp_path):
    link = smb.smb_link(wire := Wire())
    create = smb.header(smb.CREATE, 3) + bytes(56) + SECRET * 40  # the next header is in another fragment
    for message in (smb.chain(create, smb.read(4, 8192, 512, [(0x7F12_3456_7000, 9, 512)])), smb.write(5, 64, SECRET)):
        smb.send(link.client, message)
    for message in (smb.reply(smb.CREATE, 3, 0xC0000034), smb.reply(smb.READ, 4) + SECRET, smb.reply(smb.WRITE, 5)):
        smb.send(link.server, message)
    path, out, table = wire.save(tmp_path), tmp_path / "out.pcap", tmp_path / "map.csv"
    cli("anonymize", path, "-w", out, "--map", table)
    assert translated(cli("calls", out, "--json").out, table) == cli("calls", path, "--json").out
    assert len(cli("calls", out, "--json").json["calls"]) == 3
    assert not any(SECRET[at : at + 4] in out.read_bytes() for at in range(len(SECRET) - 3))
    assert (0x7F12_3456_7000).to_bytes(8, "little") not in out.read_bytes()


def test_a_sweep_gives_the_same_fabric_under_other_names(cli, tmp_path):
    out, table, sweep = tmp_path / "out.pcap", tmp_path / "map.csv", LAB / "ib_opensm_sweep.pcap"
    cli("anonymize", sweep, "-w", out, "--map", table)
    names = {row["pseudonym"]: row["original"] for row in csv.DictReader(table.read_text().splitlines())}
    before, after = (cli("topology", path, "--json").json["links"] for path in (sweep, out))
    ends = [sorted((names[end["guid"]], end["port"]) for end in link["ends"]) for link in after]
    assert ends and sorted(ends) == sorted(sorted((e["guid"], e["port"]) for e in link["ends"]) for link in before)


def test_one_key_lets_copies_be_correlated_and_stays_out_of_them(cli, tmp_path):
    key, copies = tmp_path / "key", [tmp_path / f"{end}.pcap" for end in "ab"]
    for copy in copies:
        cli("anonymize", LAB / f"write_loss.{copy.name}", "-w", copy, "--key", key)
        assert key.stat().st_mode & 0o777 == 0o600
        text = key.read_text("utf-8-sig").strip()
        assert text.encode() not in copy.read_bytes() and bytes.fromhex(text)[:8] not in copy.read_bytes()
        key.write_bytes(b"\xef\xbb\xbf" + text.encode() + b"\r\n")  # as an editor may save it
    assert [one["psn"] for one in cli("correlate", *copies, "--json").json["lost"]] == [14588546, 14588589]


def test_without_a_key_each_run_has_its_own():
    first, second = (run("anonymize", "-", "-w", "-", stdin=LOSS.read_bytes()).stdout for _ in "ab")
    assert len(first) == len(second) == LOSS.stat().st_size and first != second


@pytest.mark.parametrize("seed", range(3))
def test_ipv4_keeps_its_subnets_and_classes_and_is_one_to_one(seed):
    rng, pseudonyms = random.Random(seed), Pseudonyms(b"key %d" % seed)
    old = [ipaddress.IPv4Address(first << 24 | 0xFE0000 | rng.getrandbits(9)) for first in range(256) for _ in "abc"]
    new = [ipaddress.IPv4Address(pseudonyms.of(Replaced.IPV4, one.packed)) for one in old]
    assert len(set(new)) == len(set(old))
    for kind in ("is_multicast", "is_loopback", "is_link_local", "is_reserved"):
        assert [getattr(one, kind) for one in new] == [getattr(one, kind) for one in old]
    for at in range(0, len(old), 3):
        assert (int(new[at]) ^ int(new[at + 1])).bit_length() == (int(old[at]) ^ int(old[at + 1])).bit_length()


def test_every_form_of_one_identity_agrees():
    pseudonyms = Pseudonyms(b"key")
    ipv4, mac, guid = bytes([10, 1, 2, 3]), bytes.fromhex("b8599f123456"), bytes.fromhex("b8599f0300123456")
    new_ipv4, new_mac = pseudonyms.of(Replaced.IPV4, ipv4), pseudonyms.of(Replaced.MAC, mac)
    link_local, mapped = b"\xfe\x80" + bytes(6), bytes(10) + b"\xff\xff"

    def eui(raw):
        return link_local + bytes([raw[0] ^ 2]) + raw[1:3] + b"\xff\xfe" + raw[3:]

    assert pseudonyms.of(Replaced.GID, mapped + ipv4) == mapped + new_ipv4
    assert pseudonyms.of(Replaced.GID, eui(mac)) == eui(new_mac) and new_mac[:3] != mac[:3]
    assert pseudonyms.of(Replaced.GID, link_local + guid) == link_local + pseudonyms.of(Replaced.GUID, guid)


@pytest.mark.parametrize(
    "frame",
    [
        p.ethernet(0x88CC, SECRET),  # LLDP
        p.ethernet(0x1234, SECRET),
        p.ethernet(0x0800, SECRET),
        p.ethernet(0x0800, p.ip(99, SECRET)),
        p.ethernet(0x0800, p.ip(1, b"\3\4" + bytes(6) + SECRET)),
        p.ethernet(0x0800, p.ip(17, p.udp(SECRET, 53, 53))),
        p.ethernet(0x0800, p.ip(17, p.udp(SECRET, 5, 6343))),  # sFlow
        p.ethernet(0x0800, p.ip(6, struct.pack(">HHIIHHHH", 1, 2, 3, 4, 0x5018, 5, 6, 0) + SECRET)),
        p.ethernet(0x0800, p.ip(6, struct.pack(">HHIIHHHHBB", 1, 2, 3, 4, 0xF018, 5, 6, 0, 34, 40) + SECRET)),
        p.ethernet(0x86DD, p.ip(43, b"\x3b\5" + SECRET + bytes(8), "2001:db8::1", "2001:db8::2")),
        p.roce(p.bth(p.SEND_ONLY, 9, 1)) + SECRET,  # a trailer
        p.roce(p.bth(0xD0, 9, 1, SECRET)),  # a vendor's opcode
        p.roce(p.bth(p.FETCH_ADD, 9, 1, bytes(12) + SECRET[:16])),
        p.roce(p.bth(5, 9, 1, SECRET[:4], SECRET)),  # with immediate data
        p.roce(p.mad(0x09, 1, 0xFF00, SECRET)),
        p.roce(p.mad(0x07, 3, 0x14, bytes(8) + SECRET)),  # an RTU's private data
        p.roce(p.mad(0x01, 1, 0x11, SECRET[:8])),  # an M_Key
    ],
)
def test_what_is_not_understood_is_wiped(copied, frame):
    (copy,) = copied([frame])
    assert len(copy) == len(frame)
    assert not any(SECRET[at : at + 4] in copy for at in range(len(SECRET) - 3))


def test_an_unknown_link_type_is_all_zeros():
    assert Anonymizer(Pseudonyms(b"key")).copy(Decoded(Batch.of([SECRET], 147))).packet(0) == bytes(len(SECRET))


def test_a_query_keeps_only_the_fields_that_it_sets(copied):
    by_lid = m.sa(0x12, 0x12, b"\0\7" + SECRET, mask=1)
    smp, refusal = m.smp(m.GET, 0x16, SECRET), m.smp(m.GET | m.RESPONSE, 0x16, SECRET, status=0x0C)
    query, *others = copied([by_lid, smp, refusal], 247)
    assert query[84:284] == b"\0\7" + bytes(198) and [raw[92:156] for raw in others] == [bytes(64)] * 2


def test_node_names_keep_their_host(copied):
    mads = [m.smp(m.GET | m.RESPONSE, m.NODE_DESCRIPTION, name) for name in (b"gpu1 mlx5_0", b"gpu1 mlx5_1", b"gpu2")]
    first, second, other = (raw[92:156].rstrip(b"\0").split() for raw in copied(mads, 247))
    assert first[0] == second[0] != other[0] and first[1] != second[1] and first[0].startswith(b"node-")


def test_regions_keep_their_offsets_and_keys_their_equality(copied):
    places = [(0x7F12_3456_7000, 0x1234), (0x7F12_3456_7123, 0x1234), (0x7F12_3456_7000, 0x1235)]
    copies = copied([p.roce(p.bth(p.WRITE_ONLY, 9, 1, p.reth(0, *place))) for place in places])
    one, further, other = (struct.unpack_from(">QI", raw, 54) for raw in copies)
    assert further == (one[0] + 0x123, one[1]) and other[1] != one[1] != 0x1234 and one[0] != places[0][0]


def icrc_error(raw):
    hosts = [str(ipaddress.ip_address(raw[at : at + 4])) for at in (26, 30)]
    right = p.roce(raw[42:-4], *hosts, sport=int.from_bytes(raw[34:36]))
    return int.from_bytes(right[-4:]) ^ int.from_bytes(raw[-4:])


def test_a_wrong_icrc_stays_wrong_and_tells_nothing_of_the_original(copied):
    good = p.roce(p.bth(p.SEND_ONLY, 9, 1, payload=SECRET))
    absent, constant, rewritten = good[:-4] + bytes(4), good[:-4] + b"\xde\xad\xbe\xef", good[:34] + b"ab" + good[36:]
    copies = copied([good, absent, constant, rewritten])
    assert icrc_error(copies[0]) == 0 and copies[1][-4:] == bytes(4)
    assert icrc_error(copies[2]) not in (0, icrc_error(constant))
    assert icrc_error(copies[3]) == icrc_error(rewritten) != 0  # it still tells the sender's port


def test_a_good_fcs_stays_good(copied):
    frame = p.roce(p.bth(p.SEND_ONLY, 9, 1, payload=SECRET))
    (copy,) = copied([frame + struct.pack("<I", zlib.crc32(frame))])
    assert copy[-4:] == struct.pack("<I", zlib.crc32(copy[:-4]))


def test_comments_are_dropped(cli, tmp_path):
    cli("analyze", LOSS, "--annotate", tmp_path / "a.pcapng")
    cli("anonymize", tmp_path / "a.pcapng", "-w", tmp_path / "b.pcapng")
    assert [b"packet-loss" in (tmp_path / f"{name}.pcapng").read_bytes() for name in "ab"] == [True, False]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in -w in --force", "is the input"),
        ("in -w taken", "exists"),
        ("in -w out --key out", "file of their own"),
        ("in -w taken --key ./taken --force", "file of their own"),
        ("in -w out --map out", "file of their own"),
        ("in -w - --map -", "file of their own"),
        ("in -w out --map in --force", "is the input"),
        ("in -w out --key taken", "is no key"),
        ("in -w out --key .", "cannot read the key"),
        ("absent -w taken --force", "absent"),
    ],
)
def test_bad_usage_gets_one_message_and_costs_no_file(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").write_bytes(LOSS.read_bytes())
    (tmp_path / "taken").write_text("mine")
    ran = cli("anonymize", *words.split())
    assert (ran.status, ran.err.count("\n")) == (2, 1) and message in ran.err
    assert sorted(os.listdir()) == ["in", "taken"] and (tmp_path / "taken").read_text() == "mine"


def test_packets_before_damage_are_kept(cli, tmp_path):
    (tmp_path / "in").write_bytes(LOSS.read_bytes() + b"\xff" * 40)
    ran = cli("anonymize", tmp_path / "in", "-w", tmp_path / "out")
    assert ran.status == 2 and "damaged record" in ran.err
    assert len(p.read_pcap((tmp_path / "out").read_bytes())[1]) == len(p.read_pcap(LOSS.read_bytes())[1])


@pytest.mark.parametrize("name", ["nfs_rdma", "ib_saquery"])
def test_the_kernels_give_the_same_uncompiled(cli, tmp_path, name):
    link, records = p.read_pcap((LAB / f"{name}.pcap").read_bytes())
    (tmp_path / "in").write_bytes(p.pcap([raw for _, raw, _ in records[:40]], link))
    words = ["anonymize", tmp_path / "in", "--key", tmp_path / "key", "-w"]
    cli(*words, tmp_path / "a")
    subprocess.run([sys.executable, ROOT / "tests/uncompiled.py", *words, tmp_path / "b"], check=True)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
