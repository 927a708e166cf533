"""The inputs that fuzzing starts from, cut from the test captures."""

import lzma
from functools import cache

import builders
import packets
import stories
from rdmascope.batch import LinkType
from rdmascope.decode.decoded import Decoded
from rdmascope.files.source import FileSource
from rdmascope.present.lines import hex_lines
from support import CAPTURES, ROOT

LINKS = list(LinkType)
SEPARATOR = b"\xfe\xed\xfa\xce"


def split(data):
    """Packets, each after one byte that the target takes for its choices."""
    return [part for part in data.split(SEPARATOR) if part]


def _first_batches(pattern="*"):
    for path in sorted(CAPTURES.glob(f"*/{pattern}.pcap")):
        yield from (Decoded(batch) for batch in list(FileSource([path]).batches())[:1])


@cache
def sample_packets():
    """A link type and a packet for each kind of packet in the captures, and for each mirror."""
    kinds = {}
    for decoded in _first_batches():
        for row, layers in enumerate(decoded.layers[:60].tolist()):
            raw, link = decoded.batch.packet(row), int(decoded.batch.frames["link"][row])
            bth, mad = decoded.layers["bth"][row], decoded.layers["mad"][row]
            opcode, attribute = raw[bth : bth + 1], raw[mad + 16 : mad + 18] if mad >= 0 else None
            kinds.setdefault((link, layers[4], bth, opcode if bth >= 0 else None, attribute), (link, raw[:400]))
    inner = packets.roce(packets.bth(packets.SEND_ONLY, 17, 1, payload=b"data"), vlan=5)
    return [*kinds.values(), *((1, wrap(inner)) for wrap in builders.MIRRORS.values())]


def layers():
    return [bytes([LINKS.index(link)]) + raw for link, raw in sample_packets() if link in LINKS]


def wrappers():
    return [SEPARATOR.join([frame, frame]) for frame in stories.wrapped_frames()]


def files():
    made = list(builders.sample_files().values())
    stored = [path.read_bytes() for path in sorted((ROOT / "tests/stored").glob("*.pcap*"))]
    cut = [path.read_bytes()[:1500] for path in sorted(CAPTURES.glob("constructed/*.pcap"))]
    compressed = [compress(made[0]) for compress in builders.COMPRESSIONS.values()]
    return [*made, *stored, *cut, *compressed, lzma.compress(made[0][:100]) + lzma.compress(made[0][100:])]


def texts():
    raw = packets.roce_v1(packets.bth(packets.SEND_ONLY, 17, 1, payload=b"cafe"), vlan=51, pcp=3)
    heading = "11:05:41.961396 2:0:0:0:0:1 > 2:0:0:0:0:2, ethertype 802.1Q (0x8100), length 78: vlan 51, p 3,\n"
    dumps = ["".join(f"> 0x{row[:4]}: {row[4:]}\n" for row in hex_lines(raw[start:])) for start in (0, 14, 18)]
    wireshark = "Frame 1: 78 bytes on wire\n Epoch Time: 1.5\nFrame (78 bytes):\n" + "\n".join(hex_lines(raw))
    plain = [packet.hex(" ") + "\n" + packet.hex() for _, packet in sample_packets()[::8]]
    mail = "Content-Transfer-Encoding: quoted-printable\n\n=09" + raw.hex()[:40] + "=\n" + raw.hex()[40:]
    rows = "\n".join(hex_lines(packets.roce(packets.bth(packets.SEND_ONLY, 17, 1)))) + "\n"
    tidy = [4 * (above + rows) for above in ("\n", "11:05:41.961396 IP a > b\n", "  7 0.000001 a → b\n\n")]
    found = [*(2 * (heading + dump) for dump in dumps), wireshark, mail, *plain, *tidy]
    return [*(text.encode() for text in found), found[0].encode("utf-16")]


def filters():
    return [
        text.encode()
        for text in (
            "bth.opcode == RC_SEND_ONLY and not (ip.src == 10.0.0.0/8 || udp.port in {1, 2 5..9})",
            "(bth.opcode & 0xe0) == 0x60 xor bth.psn ge aeth.msn or 0b11 < vlan.priority",
            'frame[12:2] == 08:00 && payload contains "a\\x00\\n" && frame[0-3] != 0x01020304',
            "grh.gid == fe80::/10 or ipv6.addr != ::ffff:1.2.3.4 or eth.addr[0:3] == 02:00:00",
            'frame.time_relative in {-0.5..1.25} and aeth.syndrome.error_code != "PSN sequence error"',
            "!infiniband.bth.a == true ^^ opa.lrh.dlid not in {010} or ip.addr & 255.0.0.0 or udp.port == udp.port",
        )
    ]


def rules():
    text = "# all\nCOND OR\nSLID 5\n!DLID 0x10 # not\n~PTYPE UD\nPKEY 0xffff\nQP 1\nMCLASS 3\nATTRID 0x15\nTRANSIDH 1"
    return [text.encode(), text.encode("utf-16"), b"SVCLEV 3\r\n TRANSIDL 2\r\nQP 9\r\nCOND AND"]


def mads():
    return _conversations("ib_*", "cm_*", "common_attributes", "directed_*", packets_each=3)


def calls():
    return _conversations("nvme_of", "nfs_rdma", packets_each=8, stretches=40)


def transfers():
    faults = _conversations(
        "*loss*.a", "r*_exceeded*", "*bad_rkey", "rnr_*", packets_each=40, stretches=2, bytes_each=44
    )
    return [*faults, *_conversations("rping_v4", "udaddy", "ucmatose_vlan51_pcp_cm_wrong", "congestion_answered")]


def _conversations(*patterns, packets_each=12, stretches=12, bytes_each=300):
    """The transport bytes of RDMA packets, for targets to wrap anew: a capture's opening, and a later stretch."""
    for decoded in (decoded for pattern in patterns for decoded in _first_batches(pattern)):
        parts, first_sender = [], None
        for row in (decoded.layers["bth"] >= 0).nonzero()[0].tolist():
            raw, layers = decoded.batch.packet(row), decoded.layers[row]
            native = bool(layers["lrh"] >= 0)
            sender = raw[6:8] if native else raw[6:12]
            first_sender = first_sender or sender
            choice = 0x40 | native << 1 | (sender != first_sender)
            parts.append(bytes([choice]) + raw[layers["bth"] : layers["limit"]][:bytes_each])
        for start in range(3, max(len(parts), 4), max(packets_each, len(parts) // stretches)):
            yield SEPARATOR.join(parts[:3] + parts[start : start + packets_each])
