"""The walk's shortcut for plain packets must find what the full walk finds."""

from hypothesis import given
from hypothesis import strategies as st

import packets as p
from builders import varied_frames
from rdmascope.batch import Batch, LinkType
from rdmascope.decode.decoded import Decoded
from rdmascope.wire.numbers import INFINIBAND_MIRROR

FRAMES = varied_frames()
edits = st.lists(st.tuples(st.integers(12, 80), st.sampled_from([0, 1, 4, 0x11, 0x30, 0x46, 0x64, 0xFF])), max_size=2)
packets = st.tuples(st.sampled_from(FRAMES), edits, st.integers(0, 130), st.integers(0, 130))


@given(st.lists(packets, min_size=1, max_size=12))
def test_the_shortcut_agrees_with_the_full_walk(chosen):
    captured, wire = [], []
    for frame, changes, snap, trim in chosen:
        raw = bytearray(frame)
        for at, value in changes:
            raw[at : at + 1] = [value]
        wire.append(len(raw) - trim if trim < 8 else len(raw))
        captured.append(bytes(raw[: min(wire[-1], snap if snap > 40 else len(raw))]))
    captured, wire = [*captured, *FRAMES, bytes(80)], [*wire, *map(len, FRAMES), 80]

    # Ethernet from an ERF record is decoded alike, but never by the shortcut.
    short, full = (Decoded(Batch.of(captured, link, wire=wire)) for link in (LinkType.ETHERNET, LinkType.ERF_ETHERNET))
    assert short.layers.tolist() == full.layers.tolist()
    assert (short.opcodes.tolist(), short.notes.tolist()) == (full.opcodes.tolist(), full.notes.tolist())
    assert short.contents == full.contents


@given(st.integers(0, 255), st.integers(0, 9), st.integers(0, 45), st.integers(0, 60))
def test_the_shortcut_for_infiniband_agrees_with_the_full_walk(opcode, payload, words, snap):
    raws = []
    for code in (opcode, opcode & 0x1F):
        raw = bytearray(p.infiniband(p.bth(code, 17, 5, bytes(28), bytes(payload))))
        raws += [bytes(raw), bytes(raw[: max(snap, 1)]), bytes(raw[:5] + bytes([words]) + raw[6:])]
    # Behind a mirror's header, the same packets take the full walk, with every layer 16 bytes further on.
    mirrored = [bytes(10) + INFINIBAND_MIRROR.to_bytes(2) + bytes(4) + raw for raw in raws]
    short, full = (Decoded(Batch.of([*some, bytes(80)], LinkType.INFINIBAND)) for some in (raws, mirrored))
    for name in short.layers.dtype.names:
        moved = 16 * (name not in ("vlan_tags", "payload_len", "fabric", "status"))
        assert [at + moved * (at >= 0) for at in short.layers[name][:-1]] == full.layers[name][:-1].tolist(), name
    assert (short.opcodes.tolist(), short.notes.tolist()) == (full.opcodes.tolist(), full.notes.tolist())
