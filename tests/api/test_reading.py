import gzip
import subprocess
import sys
import tracemalloc

import pytest

import packets as p
import rdmascope
from support import LAB, tshark_fields

LOSS = LAB / "write_loss.b.pcap"
SENDS = [p.roce(p.bth(p.SEND_ONLY, 17, psn, payload=b"data")) for psn in range(3)]


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, **options)


def test_importing_the_package_does_not_import_numpy():
    assert python("import sys, rdmascope; print('numpy' in sys.modules)").stdout == b"False\n"


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(rdmascope, name).__doc__ for name in rdmascope.__all__)
    assert not hasattr(rdmascope, "Decoded")


def test_filtered_packets_are_those_that_tshark_finds():
    fields = ["frame.number", "infiniband.bth.psn", "ip.src", "eth.dst"]
    expected = tshark_fields(LOSS, fields, "-Y", "infiniband.aeth.syndrome.opcode == 3")
    found = list(rdmascope.open(LOSS).packets("aeth.syndrome.opcode == 3"))
    assert expected
    assert [[str(packet.number), *(str(packet[name]) for name in fields[1:])] for packet in found] == expected


def test_a_packet_gives_plain_values(tmp_path):
    raw = p.roce(p.bth(p.WRITE_ONLY, 17, 5, p.reth(3, va=2**64 - 1), b"abc"), vlan=51, pcp=3)
    (tmp_path / "a").write_bytes(p.pcap([(7, raw)]))
    (packet,) = rdmascope.open(tmp_path / "a").packets()
    assert (packet.number, packet.time_ns, bytes(packet)) == (1, p.START_NS + 7, raw)
    assert (packet["reth.va"], packet["payload"], packet["vlan.priority"]) == (2**64 - 1, b"abc", [3])
    assert packet["ip.addr"] == [p.A, p.B]
    assert packet["aeth.msn"] is None
    assert "reth" in packet and "aeth" not in packet
    assert packet.to_dict().items() >= {"frame.number": 1, "bth.psn": 5, "ip.dst": p.B, "payload": b"abc"}.items()
    assert "RC_RDMA_WRITE_ONLY" in repr(packet)
    with pytest.raises(rdmascope.RdmascopeError, match=r"nearest are bth\.psn"):
        packet["bth.pns"]


def test_kept_packets_do_not_keep_the_file_in_memory(tmp_path):
    filler = p.roce(p.bth(p.SEND_ONLY, 9, 0, payload=bytes(4096)))
    (tmp_path / "a").write_bytes(p.pcap([SENDS[0], *[filler] * 499] * 10))
    capture = rdmascope.open(tmp_path / "a")
    tracemalloc.start()
    kept = list(capture.packets("bth.destqp == 17"))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [bytes(packet) for packet in kept] == [SENDS[0]] * 10
    assert held < 5e6  # of a 20 MB file


def test_pieces_are_one_capture_and_can_be_read_again(tmp_path):
    (tmp_path / "a").write_bytes(p.pcap(SENDS[:2]))
    (tmp_path / "b").write_bytes(gzip.compress(p.pcap(SENDS[2:])))
    capture = rdmascope.open([tmp_path / "a", str(tmp_path / "b")])
    for _ in range(2):
        assert [(packet.number, packet["bth.psn"]) for packet in capture.packets()] == [(1, 0), (2, 1), (3, 2)]


def test_another_roce_port(tmp_path):
    (tmp_path / "a").write_bytes(p.pcap([p.roce(p.bth(p.SEND_ONLY, 17, 5), dport=5000)]))
    assert [packet["bth.psn"] for packet in rdmascope.open(tmp_path / "a").packets()] == [None]
    assert [packet["bth.psn"] for packet in rdmascope.open(tmp_path / "a", roce_port=5000).packets()] == [5]


def test_a_pipe_is_read_once():
    code = "import rdmascope; c = rdmascope.open('-'); print(len(list(c.packets()))); list(c.packets())"
    done = python(code, input=p.pcap(SENDS))
    assert done.stdout == b"3\n"
    assert b"a pipe can be read only once" in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"\1\2" * 50, "not a capture")]
)
def test_open_fails_at_once(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a").write_bytes(content)
    with pytest.raises(rdmascope.CaptureError, match=cause):
        rdmascope.open(tmp_path / "a")


def test_a_bad_filter_fails_before_the_loop():
    with pytest.raises(rdmascope.FilterError) as raised:
        rdmascope.open(LOSS).packets("bth.psn = 3")
    assert raised.value.position == 8


def test_damage_comes_after_the_packets_before_it(tmp_path):
    (tmp_path / "a").write_bytes(p.pcap(SENDS) + b"\xff" * 40)
    capture, numbers = rdmascope.open(tmp_path / "a"), []
    with pytest.raises(rdmascope.CaptureError, match="damaged record"):
        numbers.extend(packet.number for packet in capture.packets())
    assert numbers == [1, 2, 3]
    with pytest.raises(rdmascope.PartialReadError, match="damaged record") as raised:
        capture.to_arrow(["bth.psn"])
    assert raised.value.partial.to_pydict() == {"bth.psn": [0, 1, 2]}


def test_a_cut_off_file_warns(tmp_path):
    (tmp_path / "a").write_bytes(p.pcap(SENDS)[:-5])
    with pytest.warns(UserWarning, match="cut off"):
        assert len(list(rdmascope.open(tmp_path / "a").packets())) == 2
