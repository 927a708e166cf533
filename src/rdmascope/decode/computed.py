"""The fields that no header holds."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Column, Mask
from rdmascope.decode.iwarp.rows import PduKind
from rdmascope.kernel.rows import UPPER
from rdmascope.layout import Field, Kind, names_of
from rdmascope.wire.fabric import Check, Fabric, Status
from rdmascope.wire.opcodes import OPCODES, Transport
from rdmascope.wire.upper.services import Service

if TYPE_CHECKING:
    from rdmascope.decode.decoded import Decoded


def _computed(name: str, bits: int, doc: str, kind: Kind = Kind.NUMBER, names: dict[int, str] | None = None) -> Field:
    return Field(name, 0, bits, doc, kind, names=names)


COMPUTED_FIELDS = (
    _computed("frame", 0, "The captured bytes", Kind.BYTES),
    _computed("frame.number", 64, "Position in the capture, from 1"),
    _computed("frame.time_epoch", 64, "Time of capture, in seconds since 1970", Kind.TIME),
    _computed("frame.time_relative", 64, "Seconds since the first packet", Kind.TIME),
    _computed("frame.len", 32, "Length on the wire"),
    _computed("frame.cap_len", 32, "Bytes captured"),
    _computed("frame.interface_id", 32, "Capture interface, or ERF port"),
    _computed("frame.link_type", 32, "pcap link type; 247 for InfiniBand, and 65536 + the type for other ERF records"),
    _computed("frame.ethertype", 16, "EtherType after any VLAN tags, on any link type", Kind.HEX),
    _computed("frame.vlan_tags", 16, "Number of 802.1Q tags"),
    _computed("rdma", 8, "Present in every InfiniBand, RoCE, iWARP and Omni-Path packet", names=names_of(Fabric)),
    _computed("rdma.fabric", 8, "What carries the packet", names=names_of(Fabric)),
    _computed("rdma.status", 8, "Whether the packet is whole", names=names_of(Status)),
    _computed("rdma.transport", 8, "The transport service, which tells DC from RD", names=names_of(Transport)),
    _computed("rdma.payload_len", 32, "Payload bytes by the length fields, without headers, padding or CRCs"),
    _computed("rdma.protocol", 8, "The upper protocol of the packet's connection", names=names_of(Service)),
    _computed("rpcordma.reads_count", 32, "Entries in the read list"),
    _computed("rpcordma.writes_count", 32, "Chunks in the write list"),
    _computed("rpcordma.reply_count", 32, "1 if there is a reply chunk"),
    _computed("payload", 0, "The captured part of the payload, without padding", Kind.BYTES),
    _computed("invariant.crc.status", 8, "Whether the ICRC is right", names=names_of(Check)),
    _computed("iwarp_mpa.crc.status", 8, "Whether an FPDU's CRC is right", names=names_of(Check)),
    _computed("variant.crc.status", 8, "Whether the VCRC is right", names=names_of(Check)),
)


def _numbers(values: NDArray[Any], valid: Mask | None = None) -> Column:
    return Column(values.astype(np.uint64), np.ones(len(values), np.bool_) if valid is None else valid)


def _times(values: NDArray[np.int64]) -> Column:
    return Column(np.ascontiguousarray(values), np.ones(len(values), np.bool_))


def _unless_negative(values: NDArray[Any]) -> Column:
    return _numbers(values, values >= 0)


def _frame(decoded: "Decoded") -> Column:
    return Column(decoded.offsets, np.ones(len(decoded), np.bool_), decoded.batch.frames["captured"].astype(np.int64))


def _payload(decoded: "Decoded") -> Column:
    layers = decoded.layers
    lengths = np.minimum(layers["payload_len"], layers["limit"] - layers["payload"]).astype(np.int64)
    valid = (layers["payload"] >= 0) & (lengths > 0)
    return Column(decoded.offsets + layers["payload"], valid, lengths * valid)


def _transport(decoded: "Decoded") -> Column:
    transports = np.where(decoded.layers["dc"] >= 0, Transport.DC.value, decoded.opcodes >> 5)
    return _numbers(transports, np.isin(decoded.opcodes, list(OPCODES)))


def _label(decoded: "Decoded", name: str, proof: str) -> Column:
    """A member of `Upper`, where another is not zero."""
    rows = decoded.upper.rows if decoded.upper else np.zeros(len(decoded), UPPER)
    return _numbers(rows[name], rows[proof] != 0)


def _payload_length(decoded: "Decoded") -> Column:
    """Of iWARP, the sum over the FPDUs that end in the packet."""
    lengths = decoded.layers["payload_len"]
    if decoded.iwarp:
        pdus, rows = decoded.iwarp.own
        sums = np.bincount(rows, pdus.rows["payload"], len(decoded)).astype(np.int32)
        lengths = np.where(decoded.iwarp.segments["stream"] > 0, sums, lengths)
    return _unless_negative(lengths)


def _fpdu_checks(decoded: "Decoded") -> Column:
    if not decoded.iwarp:
        return _unless_negative(np.full(len(decoded), -1))
    pdus, rows = decoded.iwarp.own
    return _numbers(pdus.rows["check"], pdus.rows["kind"] == PduKind.FPDU)._replace(rows=rows)


def _has_reply_chunk(decoded: "Decoded") -> Column:
    offsets = _label(decoded, "reply_chunk", "listed")
    return _numbers(offsets.values != 0, offsets.valid)


COMPUTED: dict[str, Callable[["Decoded"], Column]] = {
    "frame": _frame,
    "frame.number": lambda d: _numbers(d.batch.frames["number"]),
    "frame.time_epoch": lambda d: _times(d.batch.frames["time_ns"]),
    "frame.time_relative": lambda d: _times(d.batch.frames["time_ns"] - d.batch.origin_ns),
    "frame.len": lambda d: _numbers(d.batch.frames["wire"]),
    "frame.cap_len": lambda d: _numbers(d.batch.frames["captured"]),
    "frame.interface_id": lambda d: _numbers(d.batch.frames["interface"]),
    "frame.link_type": lambda d: _numbers(d.batch.frames["link"]),
    "frame.ethertype": lambda d: _unless_negative(d.layers["ethertype"]),
    "frame.vlan_tags": lambda d: _numbers(d.layers["vlan_tags"]),
    "rdma": lambda d: _numbers(d.layers["fabric"], d.is_rdma),
    "rdma.fabric": lambda d: _numbers(d.layers["fabric"], d.is_rdma),
    "rdma.status": lambda d: _numbers(d.layers["status"], d.is_rdma),
    "rdma.transport": _transport,
    "rdma.payload_len": _payload_length,
    "rdma.protocol": lambda d: _label(d, "service", "service"),
    "rpcordma.reads_count": lambda d: _label(d, "reads", "listed"),
    "rpcordma.writes_count": lambda d: _label(d, "writes", "listed"),
    "rpcordma.reply_count": _has_reply_chunk,
    "payload": _payload,
    "invariant.crc.status": lambda d: _numbers(d.icrc, d.is_rdma),
    "iwarp_mpa.crc.status": _fpdu_checks,
    "variant.crc.status": lambda d: _numbers(d.vcrc, d.layers["vcrc"] >= 0),
}
