"""What tshark cannot vouch for. Expected values are from ib_types.h, umad_types.h and the lab's own tools."""

import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mad_packets as m
import packets
from support import LAB


def cells(cli, path, *fields):
    return [line.split("\t") for line in cli("dump", path, *(word for name in fields for word in ("-e", name))).lines]


def test_direction_is_not_part_of_the_status(cli, tmp_path):
    path = m.write(tmp_path, [m.directed(m.GET, 0x11, [0, 1, 10]), m.directed(0x81, 0x11, [0, 1, 10], status=0x1C)])
    assert cells(cli, path, "smpdirected.d", "smpdirected.smpstatus", "smpdirected.initialpath") == [
        ["0", "0", "0,1,10"],
        ["1", "28", "0,1,10"],
    ]
    assert cli("dump", path).lines[1].endswith("path=0,1,10 [invalid value]")


def test_a_multicast_block_has_32_masks(cli, tmp_path):
    path = m.write(tmp_path, [m.smp(0x81, 0x1B, struct.pack(">32H", *range(32)))])
    assert cells(cli, path, "multicastforwardingtable.portmask") == [[",".join(map(str, range(32)))]]


def test_values_read_as_people_say_them(cli, tmp_path):
    path = m.write(tmp_path, [m.smp(0x81, m.PORT_INFO, m.port_info(7, extended=2))])
    shown = cli("dump", path, "-V").out
    assert "lid=7 state=Active width=4X mtu=4096 speed=EDR" in shown
    assert "portinfo.linkspeedextactive: EDR (2)" in shown
    wanted = "portinfo.portstate == Active and mad.attribute == PortInfo and mad.mgmtclass == Subn"
    assert cli("dump", path, "-Y", wanted, "--count").out == "1\n"


@pytest.mark.parametrize(
    ("mgmt_class", "name", "offset"),
    [(0x01, "Subn", 64), (0x03, "SubnAdm", 56), (0x04, "PerfMgt", 64), (0x05, "Baseboard", 64), (0x06, "DevMgt", 64),
     (0x07, "CM", 24), (0x08, "SNMP", 64), (0x09, "Vendor 0x09", 24), (0x0F, "Vendor 0x0f", 24),
     (0x21, "CongestionControl", 64), (0x2F, "Application 0x2f", 24), (0x30, "Vendor 0x30", 40),
     (0x4F, "Vendor 0x4f", 40), (0x50, "Class 0x50", 24)],
)  # fmt: skip
def test_common_attributes_in_any_class(cli, tmp_path, mgmt_class, name, offset):
    bodies = {1: struct.pack(">28xH", 237), 2: m.notice(9, 238), 3: struct.pack(">16xH", 239)}
    path = m.write(tmp_path, [m.routed(mgmt_class, 0x81, code, bytes(offset - 24) + bodies[code]) for code in bodies])
    assert cells(cli, path, "classportinfo.redirectlid", "notice.issuerlid", "informinfo.lidrangebegin") == [
        ["237", "", ""], ["", "238", ""], ["", "", "239"]
    ]  # fmt: skip
    assert f"{name} GetResp(ClassPortInfo)" in cli("dump", path).lines[0]


@pytest.mark.parametrize(
    ("mgmt_class", "status", "words"),
    [(4, 0x01, "busy"), (4, 0x02, "redirect"), (4, 0x04, "unsupported version"), (4, 0x08, "unsupported method"),
     (4, 0x0C, "unsupported attribute"), (4, 0x1D, "busy, invalid value"), (4, 0x300, "class status 0x03"),
     (3, 0x300, "no records"), (3, 0x600, "too few components")],
)  # fmt: skip
def test_statuses(cli, tmp_path, mgmt_class, status, words):
    path = m.write(tmp_path, [m.routed(mgmt_class, 0x81, 0x12, status=status)])
    assert f"mad.status: {words} (" in cli("dump", path, "-V").out


@pytest.mark.parametrize(
    ("record", "bits", "words"),
    [(0x35, (0, 1, 2, 12, 13, 15, 17, 21), "serviceid, dgid, numbpath, p_key, sl, mtu, packetlifetime"),
     (0x11, (0, 7, 13, 14), "lid, nodeguid, vendorid, nodestring"),
     (0x12, (1, 7, 20, 45, 52, 57),
      "portnum, capabilitymask, lmc, subnettimeout, linkroundtriplatency, linkspeedextenabled"),
     (0x38, (1, 7, 16, 17), "portgid, p_key, joinstate, proxyjoin"),
     (0x31, (6, 23, 36), "servicename, servicedata16[0], servicedata64[1]"),
     (0x17, (1, 3), "position, blocknum"), (0x30, (1, 11), "blocknum, guid[7]"), (0x18, (6,), "smstate"),
     (0x3A, (9, 19, 21), "sl, sgidcount, serviceid56lsb"), (0xF3, (3, 11, 15), "gid, qpn, producertypevendorid")],
)  # fmt: skip
def test_component_masks(cli, tmp_path, record, bits, words):
    path = m.write(tmp_path, [m.sa(m.GET_TABLE, record, mask=sum(1 << bit for bit in bits))])
    assert f"sa.componentmask: {words} (" in cli("dump", path, "-V").out


def test_only_the_subnets_generic_traps_have_details(cli, tmp_path):
    details = struct.pack(">HHB", 0, 12, 7)
    mads = [
        m.smp(m.TRAP, m.NOTICE, m.notice(129, 12, details)),
        m.smp(m.TRAP, m.NOTICE, m.notice(129, 12, details, generic=False)),
        m.routed(0x05, m.TRAP, m.NOTICE, bytes(40) + m.notice(129, 12, details)),
    ]
    path = m.write(tmp_path, mads)
    assert cells(cli, path, "trap.portno", "notice.issuergid") == [["7", ""], ["", ""], ["", "::"]]
    assert [line.partition("tid=0x1 ")[2] for line in cli("dump", path).lines] == [
        "trap 129, link integrity threshold reached: LID 12 port 7",
        "notice of vendor 0x000002, device 0x0081",
        "trap 129",
    ]


@settings(max_examples=15)
@given(count=st.integers(0, 30))
def test_each_record_of_a_table_is_in_exactly_one_segment(cli, tmp_path, count):
    records = [m.node_record(lid, 100 * lid, b"x") for lid in range(1, count + 1)]
    mads = [*m.table(0x11, records, 112), m.sa(m.GET_TABLE, 0x11, header=m.rmpp(m.ACK, 0, 1, 9))]
    lids, guids = zip(*cells(cli, m.write(tmp_path, mads), "sa.lid", "nodeinfo.nodeguid"), strict=True)
    assert ",".join(filter(None, lids)) == ",".join(str(lid) for lid in range(1, count + 1))
    assert ",".join(filter(None, guids)) == ",".join(str(100 * lid) for lid in range(1, count + 1))


def test_the_tree_shows_the_end_of_a_record_that_began_earlier(cli, tmp_path):
    path = m.write(tmp_path, m.table(m.PATH_RECORD, [m.path_record(lid) for lid in (11, 12, 13, 14)], 64))
    second = cli("dump", path, "-V", "-Y", "frame.number == 2").out
    assert "pathrecord.dlid: 14" in second
    assert "pathrecord.serviceid" not in second
    assert "rmpp.rresptime: not given (31)" in second


def test_stale_memory_after_a_table_without_a_length_is_no_record(cli):
    listed = cli("mads", LAB / "ib_saquery.pcap", "--records", "--json").json["transactions"]
    assert [len(row["records"]) for row in listed] == [1, 1, 1, 1, 1, 0]
    assert (listed[2]["records"][0]["pathrecord.dgid"], listed[2]["records"][0]["pathrecord.dlid"]) == ("fe80::10:5", 5)


def test_a_short_or_unknown_mad_shows_what_it_has(cli, tmp_path):
    whole = m.smp(0x81, m.NODE_INFO, m.node_info(5, ports=36))
    assert cells(cli, m.write(tmp_path, [whole], snaplen=100), "nodeinfo.numports", "nodeinfo.nodeguid") == [["36", ""]]
    path = m.write(tmp_path, [whole], snaplen=38)
    assert "Subn MAD, cut after 10 bytes" in cli("dump", path).out
    assert "1 MAD without a whole common header" in cli("mads", path).err
    assert "GetResp(Attribute 0xff01)" in cli("dump", m.write(tmp_path, [m.smp(0x81, 0xFF01)])).out


@settings(max_examples=8)
@given(st.data())
def test_any_bytes_at_any_length(cli, tmp_path, data):
    mads = []
    for _ in range(24):
        mgmt_class = data.draw(st.sampled_from([0x01, 0x81, 0x03, 0x04, 0x05, 0x32, 0xEE]))
        method = data.draw(st.sampled_from([1, 3, 5, 6, 7, 0x12, 0x81, 0x92]))
        attribute = data.draw(st.sampled_from([1, 2, 3, 0x10, 0x11, 0x12, 0x15, 0x1D, 0x20, 0x35]))
        body = bytes([1, data.draw(st.integers(0, 5))]) + random.Random(data.draw(st.integers())).randbytes(230)
        mad = bytearray(packets.mad(mgmt_class, method, attribute, body, specific=data.draw(st.integers(0, 255))))
        mad[20] = data.draw(st.sampled_from([1, 1, 0x80, 2]))
        mads.append(packets.infiniband(bytes(mad)))
    path = m.write(tmp_path, mads, snaplen=data.draw(st.integers(28, 330)), step_ns=m.SECOND)
    for command in (["dump", "-V"], ["mads", "--records"], ["topology"], ["analyze"]):
        assert cli(*command, path).status == 0
    assert "summary" in cli("mads", path, "--records", "--json").json
