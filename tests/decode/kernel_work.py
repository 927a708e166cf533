"""`kernel_work.py source|compiled FOLDER` runs every kernel, prints the results, and lists in FOLDER what it ran."""

import contextlib
import ctypes
import errno
import random
import struct
import sys
import threading
from pathlib import Path
from unittest.mock import patch

import numpy as np

import builders
import packets
import repeating
import stories
from support import CAPTURES, CONSTRUCTED, LAB
from uncompiled import prefer_source

FIELDS = "frame.time_relative eth.addr ip.src ipv6.addr grh.sgid vlan.id reth.va bth.psn reth variant.crc.status"
FILTER = 'payload[:8] contains "e t" or ipv6.addr == fe80::/10 or frame[-1] > 80 or nodedescription.nodestring == "a"'
COMMANDS = [
    ["dump"],
    ["dump", "--format", "jsonl", *(f"-e{name}" for name in FIELDS.split())],
    ["dump", "-Y", FILTER, "-w", "out.pcapng", "--force"],
    ["analyze", "--json"],
    ["mads"],
    ["priorities", "--json"],
    ["mads", "--json"],
    ["calls", "--json"],
]
REAL = [LAB / f"{name}.pcap" for name in ("nvme_of", "nfs_rdma", "ib_saquery", "read_loss_response.a", "rnr_nak")]
REAL += [LAB / "psn_wrap_loss.b.pcap", CONSTRUCTED / "omni_path_9b_and_16b.pcap", CONSTRUCTED / "pause_storm.pcap"]
REAL += [CAPTURES / f"iwarp/{name}.pcap" for name in ("nvme_of", "crc_write_corrupt.b", "gso_write_loss.b")]
OTHER_COMMANDS = [
    ["job", "--json", LAB / "write_loss.a.pcap", LAB / "write_loss.b.pcap"],
    ["correlate", "--json", *(LAB / f"write_duplicate.{side}.pcap" for side in "ab")],
    ["analyze", "--json", "--with", CAPTURES / "logs"],
    ["correlate", "--json", *(CAPTURES / f"iwarp/{name}.pcap" for name in ("write_duplicate.b", "write_reorder.b"))],
]


def _damaged(raw, chance):
    """Bytes of all ones find the places where C's integers and Python's part ways."""
    at = chance.randrange(min(len(raw), 160))
    return raw[:at] + chance.choice((b"\xff" * 4, b"\x80", chance.randbytes(2))) + raw[at + 1 :]


def _hex_dump(raw):
    """As `tcpdump -xx` prints it."""
    rows = (f"\t0x{at:04x}:  {raw[at : at + 16].hex(' ', -2)}\n" for at in range(0, len(raw), 16))
    return "".join(["11:05:41.961396 IP a > b\n", *rows]).encode()


def inputs():
    chance, ng = random.Random(5), builders.Pcapng()
    frames = list(builders.varied_frames())
    frames += [wrap(frames[0]) for wrap in builders.MIRRORS.values()]
    groups = [(1, [(at, raw, len(raw)) for at, raw in enumerate(frames)])]
    groups += [packets.read_pcap(path.read_bytes()) for path in REAL]
    for damage in (lambda raw, _: raw, _damaged):
        blocks = [ng.section(), *(ng.interface(link, {9: b"\x09"}) for link, _ in groups)]
        for number, (_, records) in enumerate(groups):
            blocks += [ng.packet(damage(raw, chance), time, number, wire=wire) for time, raw, wire in records[:36]]
        yield b"".join(blocks)
    yield from builders.sample_files().values()
    yield b"".join(_hex_dump(raw) for raw in frames[:1] * 40)


def copy_from_ring():
    """No command reaches this kernel without a live interface."""
    from rdmascope.capture.copiers import index_block
    from rdmascope.kernel.rows import FRAME

    header = struct.pack("=6IHH2IH", 0, 2**32 - 1, 999_999_999, 40, 60, 0x50, 96, 0, 0, 0xE033, 0x88A8)
    block = header + random.Random(6).randbytes(136 - len(header))
    for cooked in (False, True):
        frames, ring = np.zeros(1, FRAME), np.frombuffer(bytearray(block), np.uint8)
        index_block(ring, 0, frames, 50, cooked)
        print(frames, ring.tobytes())


def poll_completions():
    """Nor this one without an adapter."""
    from rdmascope.capture import completions, libibverbs

    queue, results = libibverbs.ibv_cq_ex(wr_id=7), iter([0, 0, errno.ENOENT])
    step, read = (
        ctypes.CFUNCTYPE(ctypes.c_int)(lambda: next(results)),
        ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: 2**33 + 9),
    )
    queue.start_poll = queue.next_poll = ctypes.cast(step, ctypes.c_void_p)
    queue.end_poll = queue.read_byte_len = queue.read_completion_wallclock_ns = ctypes.cast(read, ctypes.c_void_p)
    print(completions.poll(ctypes.addressof(queue), rows := np.zeros((3, 4), np.int64)), rows)


def follow_stories(main):
    """Every kind of trouble, as it is told and with bytes changed. Small blocks have connections parked."""
    from rdmascope.transports.bth import blocks, parking

    chance, plots = random.Random(7), list(stories.story_seeds())
    changed = [bytes(chance.randrange(256) if chance.random() < 0.04 else byte for byte in plot) for plot in plots[::3]]
    with patch.object(blocks, "BLOCK_RECORDS", 8), patch.object(parking, "FEWEST_LIVE", 0):
        for plot in plots + changed:
            Path("input").write_bytes(stories.capture(plot))
            print(main(["analyze", "--json", "input"]), flush=True)


def newer_traffic():
    """What is not RC, or not bare. These import rdmascope, and so must wait for the choice of kernels."""
    from sflow import agent
    from upper import smb
    from upper.traffic import Wire

    link, switch = smb.smb_link(wire := Wire(), mtu=256), agent.Agent()
    for end, message in ((link.client, smb.read(2, 0, 64, [(0, 7, 64)])), (link.server, smb.reply(smb.READ, 2))):
        for fragment in smb.fragments(smb.chain(message), 104):
            end.send(fragment)
    samples = (
        switch.sample(agent.write(1)),
        switch.sample(agent.answer(packets.NAK)),
        switch.discard(agent.write(2), 259),
    )
    yield packets.pcap([*wire.packets, *stories.wrapped_frames()])
    yield packets.pcap([agent.frame(switch.datagram(*samples), 6343)])


def work(folder):
    import rdmascope
    from rdmascope.cli import main

    with contextlib.chdir(folder):
        for raw in inputs():
            Path("input").write_bytes(raw)
            for command in COMMANDS:
                print(main([*command, "input"]), flush=True)
            print(Path("out.pcapng").read_bytes(), flush=True)
            print([bytes(packet) for packet in rdmascope.open("input").packets("bth.psn & 1")], flush=True)
        print(main(["correlate", "--json", *(str(LAB / f"psn_wrap_loss.{side}.pcap") for side in "ab")]), flush=True)
        main(["analyze", str(LAB / "psn_wrap_loss.a.pcap"), "--html", "out.html"])
        print(Path("out.html").read_bytes(), flush=True)
        follow_stories(main)
        Path("key").write_text("5a" * 32)
        for raw in (next(inputs()), *newer_traffic()):
            Path("input").write_bytes(raw)
            for command in (
                ["dump"],
                ["analyze", "--json"],
                ["anonymize", "--key", "key", "-w", "out.pcapng", "--force"],
            ):
                print(main([*command, "input"]), flush=True)
            print(Path("out.pcapng").read_bytes(), flush=True)
        for command in OTHER_COMMANDS:
            print(main(list(map(str, command))), flush=True)
    for name, (_, link) in repeating.WRAPPERS.items():
        print(repeating.records(repeating.steady(name), link))
    copy_from_ring()
    poll_completions()


if __name__ == "__main__":
    kernels, folder = sys.argv[1:]
    entered = set()
    if kernels == "source":
        prefer_source()
        for set_trace in (sys.settrace, threading.settrace):
            set_trace(lambda frame, *_: entered.add(frame.f_code))
    work(folder)
    sys.settrace(None)
    functions = (code for code in entered if not code.co_name.startswith("<"))
    Path(folder, "entered").write_text("\n".join({code.co_filename for code in functions}))
