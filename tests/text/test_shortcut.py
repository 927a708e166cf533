"""The compiled shortcut for tidy dumps gives exactly what reading line by line gives."""

import random
import subprocess
from functools import cache

import pytest

import packets
from rdmascope.formats.text import reader
from rdmascope.formats.text.reader import TextDamage, TextReader
from support import LAB, tool, tshark

PRINTERS = ["-xx", "-XX", "-x", "-X", "-exx", "-tt -eXX", "-t -xx", "-# -xx", "-ttt -xx", "tshark -x", "tshark -Px"]
STRAY = ["", ">", "Thanks,", "0000", "de ad be ef 00 11 22 33", "Reassembled TCP (9 bytes):", "12:00:00.000001 IP x",
         "Frame 1: 74 bytes on wire", "Content-Transfer-Encoding: quoted-printable", "23:59:59.999999 up"]  # fmt: skip
# Bytes that make an address look like the start of another header.
MISLEADING = [
    b"\x45\0",
    b"\x60\0",
    b"\0\0",
    b"\0\1",
    b"\0\2",
    b"\x08\0",
    b"\x81\0",
    b"\x86\xdd",
    b"\0\x54",
    b"ab",
    b" .",
]


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    chance, folder = random.Random(4), tmp_path_factory.mktemp("tidy")
    names = ("rping_v4", "rping_v6", "ucmatose_vlan51_pcp")
    frames = [raw for name in names for _, raw, _ in packets.read_pcap((LAB / f"{name}.pcap").read_bytes())[1][:8]]
    odd = [b"".join(chance.choices(MISLEADING, k=6)) + raw[12:] for raw in frames * 6]
    (folder / "plain").write_bytes(packets.pcap(frames, snaplen=100))
    (folder / "odd").write_bytes(packets.pcap(odd, snaplen=80))

    @cache
    def text(printer, name="plain"):
        if printer.startswith("tshark"):
            return tshark(folder / name, *printer.split()[1:])
        command = [tool("tcpdump"), "-nr", folder / name, *printer.split()]
        return subprocess.run(command, capture_output=True, text=True, check=True, env={"TZ": "UTC"}).stdout

    return text


def read(text, monkeypatch, shortest_run, chunk_bytes=1 << 20):
    monkeypatch.setattr(reader, "SHORTEST_RUN", shortest_run)
    raw, text_reader, found = text.encode(), TextReader("utf-8"), []
    try:
        for data, frames in text_reader.read(raw[at : at + chunk_bytes] for at in range(0, len(raw), chunk_bytes)):
            rows = frames[["offset", "captured", "wire", "link", "time_ns"]].tolist()
            found += [(data[offset : offset + size].tobytes(), *others) for offset, size, *others in rows]
    except TextDamage as damage:
        found.append(damage.args)
    return found, text_reader.quirks


def damaged(text, chance):
    lines = text.split("\n")
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(lines))
        line, cut = lines[at], chance.randint(0, len(lines[at]))
        typed = chance.choice("0123456789abf :.,>x\t\u00a0→")
        lines[at : at + 1] = chance.choice([
            [], [line, line], [line[:cut]], [line[:cut], line[cut:]], [chance.choice(STRAY), line],
            [line[:cut] + typed + line[cut:]], [line[:cut] + typed + line[cut + 1 :]], [line[:cut] + line[cut + 1 :]],
        ])  # fmt: skip
    return "\n".join(lines)


@pytest.mark.parametrize("printer", PRINTERS)
def test_damaged_text_is_read_alike(printed, monkeypatch, printer):
    chance = random.Random(printer)
    for text in [printed(printer), *(damaged(printed(printer), chance) for _ in range(12))]:
        assert read(text, monkeypatch, 1, chance.choice([1500, 1 << 20])) == read(text, monkeypatch, 10**9)


@pytest.mark.parametrize("printer", ["-xx", "-eXX", "-x"])
def test_misleading_addresses_are_read_alike(printed, monkeypatch, printer):
    records = printed(printer, "odd").replace("\n\t", "\0").splitlines(keepends=True)
    for record in records:  # each alone, as one may be refused
        text = 2 * record.replace("\0", "\n\t")
        assert read(text, monkeypatch, 1) == read(text, monkeypatch, 10**9)


@pytest.mark.parametrize("printer", ["-xx", "-XX", "-exx", "-tt -eXX", "tshark -x", "tshark -Px"])
def test_the_shortcut_takes_unedited_dumps(printed, printer):
    assert sum(len(run) for _, run in reader._tidy_runs(printed(printer).encode())) == 23  # the last may go on
