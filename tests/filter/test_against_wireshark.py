"""Random filters select the same frames as in Wireshark. sharkd runs tshark's engine on many filters at once."""

import json
import random
import subprocess

import numpy as np

import packets
from builders import varied_frames
from rdmascope.decode.decoded import Decoded
from rdmascope.files.source import FileSource
from rdmascope.filter.evaluate import Filter
from support import LAB, tool

NUMBERS = {
    "infiniband.bth.opcode": [0, 4, 6, 12, 17, 100, 0xE0],
    "infiniband.bth.psn": [0, 5, 6, 7, 0xFFFFFF],
    "infiniband.bth.destqp": [1, 17, 18, 331],
    "infiniband.aeth.msn": [1, 5, 9],
    "infiniband.aeth.syndrome.opcode": [0, 1, 3],
    "infiniband.reth.va": [0x7F00_0000_1000, 2**63, 2**63 + 5],
    "infiniband.reth.dmalen": [8, 64, 4096],
    "infiniband.mad.attributeid": [0x10, 0x13, 0x15],
    "vlan.id": [1, 7, 51],
    "vlan.priority": [1, 3, 5],
    "udp.port": [1, 4791, 40000, 40001, 49153],
    "udp.srcport": [4791, 49152, 49155],
    "frame.len": [62, 70, 322],
    "frame.number": [1, 9, 20],
}
# No slice passes the end of a frame: Wireshark 4.0 compares that as empty bytes, where rdmascope has null.
OTHERS = {
    "ip.addr": ["192.0.2.1", "10.3.0.9", "10.0.0.0/14", "192.0.2.0/31"],
    "ip.dst": ["192.0.2.2", "10.2.0.0/15", "0.0.0.0/0"],
    "ipv6.addr": ["2001:db8::1", "fe80::/10", "fe80::2/127"],
    "infiniband.grh.sgid": ["fe80::1", "fe80::2"],
    "eth.addr": ["02:00:00:00:02:01", "02-00-00-00-00-09", "0200.0000.0002"],
    "eth.src[4:2]": ["02:01", "00:01"],
    "ip.addr[1]": ["03", "00"],
    "ip.dst[-2:]": ["00:09", "02:02"],
    "frame[12:2]": ["08:00", "81:00", "89:15"],
    "frame[12-14]": ["08:00:45", "81:00:60"],
    "frame[:2]": ["02:00", "02:01"],
    "frame[49]": ["11", "12"],
    "frame[-5:1]": ["00", "05", "09"],
    "frame.time_relative": ["0.0003", "0.00125"],
}
PAIRS = ["udp.port", "udp.srcport", "vlan.id", "vlan.priority", "infiniband.bth.psn", "infiniband.aeth.msn"]
CONTENTS = ['"text"', '"t\\x00\\n"', '"\\377,"', "12:b7", "ff:ff:00"]
PRESENT = [*NUMBERS, "ip", "ipv6", "vlan", "udp", "infiniband", "infiniband.reth", "infiniband.grh", "infiniband.bth.a"]
RELATIONS = ["==", "!=", "<", "<=", ">", ">=", "eq", "ne", "lt", "le", "gt", "ge"]


def random_test(chance):
    pick = chance.choice
    field, other, relation = pick(list(NUMBERS)), pick(list(OTHERS)), pick(RELATIONS)
    low, high = sorted(chance.sample(NUMBERS[field], 2))
    number = pick([str, hex, "0{:o}".format])(pick(NUMBERS[field]))
    many = ", ".join(map(str, chance.sample(range(50, 400), 60)))
    return pick([
        pick(PRESENT),
        f"{field} {relation} {number}",
        f"{field} in {{{number}, {low}..{high}}}",
        f"{pick(['udp.port', 'frame.len'])} in {{{many}, 40001..49153}}",
        f"{field} & {number}",
        f"{field} & {high} {relation} {low}",
        f"{other} {relation} {pick(OTHERS[other])}",
        f"{pick(PAIRS)} {relation} {pick(PAIRS)}",
        f"frame contains {pick(CONTENTS)}",
    ])  # fmt: skip


def random_filter(chance, depth):
    if not depth:
        return random_test(chance)
    left, right = (random_filter(chance, chance.randrange(depth)) for _ in range(2))
    joined = f"{left} {chance.choice(['and', 'or', '&&', '||'])} {right}"
    return chance.choice(["{}", "{}", "({})", "not {}", "!({})"]).format(joined)


def wiresharks_frames(path, filters):
    calls = [("load", {"file": str(path)})]
    calls += [("frames", {"filter": text, "column0": "frame.number:0"}) for text in filters]
    requests = "".join(
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"
        for number, (method, params) in enumerate(calls, 1)
    )
    done = subprocess.run([tool("sharkd"), "-"], input=requests, capture_output=True, text=True, check=True)
    replies = [json.loads(line) for line in done.stdout.splitlines()[1:]]
    return [[frame["num"] for frame in reply["result"]] if "result" in reply else reply["error"] for reply in replies]


def test_random_filters_select_the_same_frames(tmp_path):
    real = [raw for _, raw, _ in packets.read_pcap((LAB / "rping_v4.pcap").read_bytes())[1]]
    (path := tmp_path / "input.pcap").write_bytes(packets.pcap(varied_frames() + real[:14]))
    (decoded,) = map(Decoded, FileSource([path]).batches())
    chance = random.Random(9)
    filters = [random_filter(chance, number % 4) for number in range(600)]
    theirs = dict(zip(filters, wiresharks_frames(path, filters), strict=True))
    ours = {text: (np.flatnonzero(Filter(text)(decoded)) + 1).tolist() for text in filters}
    wrong = sorted((text for text in filters if ours[text] != theirs[text]), key=len)
    assert not wrong, "\n".join(f"{text}: {ours[text]}, not {theirs[text]}" for text in wrong[:25])
    assert len({tuple(frames) for frames in ours.values()}) > 200
