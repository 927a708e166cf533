import re
import struct
import subprocess
from itertools import count
from xml.etree import ElementTree

import pytest

import mad_packets as m
from rdmascope.topics.management import survey
from support import LAB, tool

IDS = count(1)


def told(attribute, path, data, **options):
    return m.directed(0x81, attribute, path, data, tid=next(IDS), **options)


def links(topology):
    return {frozenset((int(end["guid"], 16), end["port"]) for end in link["ends"]) for link in topology["links"]}


def cable(*ends):
    return frozenset(ends)


@pytest.fixture
def drawn(cli, tmp_path):
    return lambda mads: cli("topology", m.write(tmp_path, mads), "--json").json


@pytest.mark.parametrize("name", ["ib_opensm_sweep", "ib_ibnetdiscover"])
def test_the_lab_is_as_ibnetdiscover_saw_it(cli, name):
    cables, nodes = set(), {}
    for line in (LAB / "ib_ibnetdiscover.txt").read_text().splitlines():
        if node := re.match(r'(\w+)\t\d+ "[SH]-(\w+)"', line):
            here = int(node[2], 16)
        elif port := re.match(r'\[(\d+)\].*?"([SH])-(\w+)"\[(\d+)\].*"(\w+)" lid (\d+) 4xSDR', line):
            cables.add(cable((here, int(port[1])), (int(port[3], 16), int(port[4]))))
            nodes[f"0x{port[3]}"] = ({"S": "Switch", "H": "CA"}[port[2]], port[5], [int(port[6])])
    topology = cli("topology", LAB / f"{name}.pcap", "--json").json
    assert links(topology) == cables
    assert len(cables) == 6
    assert {(link["width"], link["speed"]) for link in topology["links"]} == {("4X", "SDR")}
    assert nodes == {
        node["guid"]: (node["type"], node["description"], [port["lid"] for port in node["ports"] if port["lid"]])
        for node in topology["nodes"]
    }


def two_hops():
    return [
        told(m.NODE_INFO, [0], m.node_info(0x10)),
        told(m.NODE_INFO, [0, 1], m.node_info(0x20, m.SWITCH, 5), back=[0, 5]),
        told(m.NODE_INFO, [0, 1, 6], m.node_info(0x30), back=[0, 5, 1]),
        told(m.PORT_INFO, [0, 1, 6], m.port_info(9, extended=4, width=16), back=[0, 5, 1]),
    ]


FIRST_HOP = cable((0x10, 1), (0x20, 5))


def test_width_and_speed(drawn):
    assert [drawn(two_hops())["links"][1][key] for key in ("width", "speed", "mtu")] == ["2X", "HDR", "4096"]


def test_a_link_goes_down_and_comes_back(drawn):
    down, up = (told(m.PORT_INFO, [0, 1], m.port_info(state=state), modifier=6, back=[0, 5]) for state in (1, 4))
    assert links(drawn([*two_hops(), down])) == {FIRST_HOP}
    assert len(links(drawn([*two_hops(), down, up]))) == 2


def test_a_replaced_switch_inherits_nothing(drawn):
    old_name = told(m.NODE_DESCRIPTION, [0, 1], b"old", back=[0, 5])
    topology = drawn([*two_hops(), old_name, told(m.NODE_INFO, [0, 1], m.node_info(0x21, m.SWITCH, 5), back=[0, 5])])
    assert links(topology) == {cable((0x10, 1), (0x21, 5))}
    assert not any(node["description"] for node in topology["nodes"])


def test_a_remote_managers_probe_makes_no_link(drawn):
    probe = told(m.NODE_INFO, [0, 1, 7], m.node_info(0x10), back=[0, 9, 1])
    assert links(drawn([*two_hops(), probe])) == {FIRST_HOP, cable((0x20, 6), (0x30, 1))}


def test_a_refusal_describes_nothing(drawn):
    assert drawn([told(m.NODE_INFO, [0], m.node_info(0x10), status=0x1C)])["nodes"] == []


def test_from_sa_tables(drawn):
    nodes = [m.node_record(1, 0x20, b"spine", kind=m.SWITCH)]
    nodes += [m.node_record(lid, lid << 8, b"host%d" % lid) for lid in range(2, 8)]
    cables = [struct.pack(">HBBH", 1, lid, 1, lid) for lid in range(2, 8)]
    topology = drawn(m.table(0x20, cables, 8, tid=1) + m.table(0x11, nodes, 112, tid=2))
    assert [node["description"] for node in topology["nodes"]] == ["spine", *(f"host{lid}" for lid in range(2, 8))]
    assert links(topology) == {cable((0x20, lid), (lid << 8, 1)) for lid in range(2, 8)}


def test_every_lid_of_a_port_gets_its_name(cli, tmp_path):
    mads = [told(0x11, [0], m.node_info(1)), told(0x10, [0], b"storage"), told(0x15, [0], m.port_info(8, lmc=2))]
    mads.append(m.routed(m.PERF, 0x81, m.PORT_COUNTERS, bytes(40) + b"\0\1\0\0\0\3", target=11))
    assert cli("mads", m.write(tmp_path, mads)).lines[-1].startswith("LID 11 (storage)")


def test_descriptions_stay_text(cli, tmp_path):
    name = '"];x\\N<b>&amp;\x1b[2J\n\\'
    path = m.write(tmp_path, [*two_hops(), told(m.NODE_DESCRIPTION, [0], name.encode())])
    spelt = '"];x\\N<b>&amp;\\x1b[2J\\n\\'
    assert spelt in cli("topology", path).out
    assert name in [node["description"] for node in cli("topology", path, "--json").json["nodes"]]
    for command in (["dump", "-V"], ["mads", "--records"]):
        assert "\x1b" not in cli(*command, path).out
    dot = cli("topology", path, "--dot").out
    svg = subprocess.run([tool("dot"), "-Tsvg"], input=dot, capture_output=True, text=True, check=True).stdout
    assert spelt in [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_nothing_to_draw_and_too_much(cli, monkeypatch):
    assert "no whole InfiniBand NodeInfo" in cli("topology", LAB / "rping_v4.pcap").err
    monkeypatch.setattr(survey, "MAX_ANSWERS", 5)
    ran = cli("topology", LAB / "ib_opensm_sweep.pcap", "--json")
    assert ran.json["complete"] is False
    assert "too large" in ran.err
