"""`kernel_work.py source|compiled FOLDER` runs every kernel, prints the results, and lists in FOLDER what it ran."""

import contextlib
import ctypes
import errno
import random
import struct
import sys
import threading
from pathlib import Path

import numpy as np

import builders
import packets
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


def _damaged(raw, chance):
    """Bytes of all ones find the places where C's integers and Python's part ways."""
    at = chance.randrange(min(len(raw), 160))
    return raw[:at] + chance.choice((b"\xff" * 4, b"\x80", chance.randbytes(2))) + raw[at + 1 :]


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
