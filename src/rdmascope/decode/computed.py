"""The fields that no header holds. catalog.py documents them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Column, Mask
from rdmascope.kernel.rows import UPPER
from rdmascope.wire.opcodes import OPCODES, Transport

if TYPE_CHECKING:
    from rdmascope.decode.decoded import Decoded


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
    "rdma.payload_len": lambda d: _unless_negative(d.layers["payload_len"]),
    "rdma.protocol": lambda d: _label(d, "service", "service"),
    "rpcordma.reads_count": lambda d: _label(d, "reads", "listed"),
    "rpcordma.writes_count": lambda d: _label(d, "writes", "listed"),
    "rpcordma.reply_count": _has_reply_chunk,
    "payload": _payload,
    "invariant.crc.status": lambda d: _numbers(d.icrc, d.is_rdma),
    "variant.crc.status": lambda d: _numbers(d.vcrc, d.layers["vcrc"] >= 0),
}
