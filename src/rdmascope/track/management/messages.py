"""The MADs of a batch as rows for the matcher, and who each one is from and to."""

import ipaddress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Column, Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.layout import address_text
from rdmascope.rows import Table
from rdmascope.track.management import match
from rdmascope.track.management.tables import MAD_ROW, Role
from rdmascope.wire.mad.common import MAD, PERMISSIVE_LID
from rdmascope.wire.mad.general import DATA_OFFSETS, RMPP, RMPP_ACTIVE, RMPP_FIRST, RMPP_LAST, RmppType
from rdmascope.wire.mad.names import DIRECTION_BIT, RESPONSE_BIT, Class, Method
from rdmascope.wire.mad.subnet import MAX_PATH

# An address is a GID or an IP address, or else _LID_MARK and a LID. A target is an address, the length of a directed
# path (0 if there is none) and that path.
ADDRESS_BYTES = 16
TARGET_BYTES = ADDRESS_BYTES + 1 + MAX_PATH
_LID_MARK = b"\xff" * 12

# What a transaction is about, from its first packet.
SUBJECT = np.dtype([
    ("requester", f"V{ADDRESS_BYTES}"), ("target", f"V{TARGET_BYTES}"), ("method", np.uint8), ("attribute", np.uint32),
    ("modifier", np.uint32), ("id", np.uint64),
])  # fmt: skip

_DATA_OFFSETS = np.array([DATA_OFFSETS[code] for code in range(256)])
_Octets = NDArray[np.uint8]


class Messages:
    """`decoded` holds only MADs whose common header was captured whole."""

    def __init__(self, decoded: Decoded) -> None:
        self.decoded = decoded
        self.mads: Table = np.zeros(len(decoded), MAD_ROW)
        self.subjects: Table = np.zeros(len(decoded), SUBJECT)
        self.attributes, self.methods = self.numbers("mad.attribute"), self.numbers("mad.method")
        self.classes = self.attributes >> 16 & 0xFF
        self.starts: Ints = decoded.offsets + decoded.layers["mad"]
        self.held: Ints = (decoded.layers["limit"] - decoded.layers["mad"]).astype(np.int64)
        self.mads["frame"], self.mads["time_ns"] = decoded.batch.frames["number"], decoded.batch.frames["time_ns"]
        self.mads["status"] = self.numbers("mad.status") & ~((self.classes == Class.DIRECTED) * DIRECTION_BIT)
        modifiers = self.numbers("mad.attributemodifier")
        self.is_reply: Mask = (
            (self.methods & RESPONSE_BIT > 0)
            | (self.methods == Method.TRAP_REPRESS)
            # Baseboard management sends both ways, and marks the response in the modifier.
            | ((self.classes == Class.BASEBOARD) & (self.methods == Method.SEND) & (modifiers & 1 > 0))
        )
        self.mads["role"] = self.is_reply * Role.RESPONSE
        if decoded.locate(RMPP):
            self._read_rmpp()
        self._read_subjects(modifiers)

    def numbers(self, name: str) -> Ints:
        """A field of every MAD, with 0 where it is absent."""
        column = self.decoded.column(name)
        numbers: Ints = column.values.view(np.int64) * column.valid
        return numbers

    def copies(self, rows: NDArray[np.intp], offset: int, size: int) -> _Octets:
        """The same bytes of several MADs, with zeros for what was not captured."""
        return _gathered(self.decoded.batch.data, self.starts[rows] + offset, self.held[rows] - offset, size)

    def raw(self, row: int) -> bytes:
        return self.decoded.batch.data[self.starts[row] : self.starts[row] + self.held[row]].tobytes()

    def data(self, row: int) -> bytes:
        """What a MAD carries after its class's headers, without the padding of a last segment."""
        data = self.raw(row)[_DATA_OFFSETS[self.classes[row]] :]
        return data[: self.mads["size"][row]] if self.mads["segment"][row] else data

    def _read_rmpp(self) -> None:
        mads, flags = self.mads, self.numbers("rmpp.rmppflags")
        kind, length = self.numbers("rmpp.rmpptype") * (flags & RMPP_ACTIVE), self.numbers("rmpp.payloadlength")
        is_data = (kind == RmppType.DATA) & self.decoded.column("rmpp.payloadlength").valid
        payload = np.maximum(self.decoded.layers["payload_len"] // 4 * 4 - MAD.size - RMPP.size, 1)
        repeated = _DATA_OFFSETS[self.classes] - MAD.size - RMPP.size  # each segment has the class's header again
        mads["segment"] = self.numbers("rmpp.segmentnumber") * is_data
        mads["is_last"] = flags & RMPP_LAST
        mads["size"] = np.maximum(np.where(flags & RMPP_LAST, np.minimum(length, payload), payload) - repeated, 0)
        mads["promised"] = -(-length // payload) * (flags & RMPP_FIRST > 0)
        mads["stride"] = 8 * self.numbers("sa.attributeoffset")
        stops = (kind == RmppType.STOP) | (kind == RmppType.ABORT)
        mads["status"] = np.where(stops, kind << 8 | self.numbers("rmpp.rmppstatus"), mads["status"])
        further = (mads["segment"] > 1) & ~self.is_reply
        mads["role"] = np.select(
            [stops, kind == RmppType.ACK, further], [Role.STOP, Role.ACK, Role.FURTHER], mads["role"]
        )

    def _read_subjects(self, modifiers: Ints) -> None:
        source, destination = self._addresses("lrh.slid", "src", "sgid"), self._addresses("lrh.dlid", "dst", "dgid")
        requesters = np.where(self.is_reply[:, None], destination, source)
        targets = np.zeros((len(self.mads), TARGET_BYTES), np.uint8)
        targets[:, :ADDRESS_BYTES] = np.where(self.is_reply[:, None], source, destination)
        if (origin := self.decoded.column("smpdirected.drslid")).valid.any():
            # The link header of a directed SMP names nobody, unless its route starts by LID.
            unrouted = origin.valid & np.isin(origin.values, (PERMISSIVE_LID, 0xFFFFFFFF))
            requesters[origin.valid] = _short_addresses(_LID_MARK, origin.values[origin.valid])
            requesters[unrouted] = targets[unrouted, :ADDRESS_BYTES] = np.frombuffer(_NOBODY, np.uint8)
            path = self.decoded.column("smpdirected.initialpath")
            targets[:, ADDRESS_BYTES] = _lengths(path)
            targets[:, ADDRESS_BYTES + 1 :] = _gathered(self.decoded.batch.data, path.values, _lengths(path), MAX_PATH)
        ids = self.numbers("mad.transactionid")
        subjects = self.subjects
        subjects["requester"], subjects["target"] = as_blobs(requesters), as_blobs(targets)
        subjects["method"], subjects["attribute"] = self.methods, self.attributes
        subjects["modifier"], subjects["id"] = modifiers, ids.view(np.uint64)

        # A trap's ID comes from another counter than the same port's requests.
        asker = _hashed(self.classes * 2 + np.isin(self.methods, (Method.TRAP, Method.TRAP_REPRESS)) << 32, requesters)
        question = _hashed(asker, targets, self.attributes, modifiers)
        self.mads["loose"], self.mads["exact"] = _hashed(asker, ids), _hashed(question, ids)
        content = _hashed(question, self.methods)
        match.digest(self.decoded.batch.data, self.starts + MAD.size, (self.held - MAD.size) * ~self.is_reply, content)
        self.mads["content"] = content

    def _addresses(self, lid: str, ip: str, gid: str) -> _Octets:
        decoded = self.decoded
        lids = decoded.column(lid)
        addresses = _short_addresses(_LID_MARK, lids.values)
        if not lids.valid.all():
            for column in (decoded.column(f"ipv6.{ip}"), decoded.column(f"grh.{gid}")):
                long = _gathered(decoded.batch.data, column.values, _lengths(column), ADDRESS_BYTES)
                addresses = np.where((column.valid & ~lids.valid)[:, None], long, addresses)
            ipv4 = decoded.column(f"ip.{ip}")
            addresses[ipv4.valid] = _short_addresses(bytes(10) + b"\xff\xff", ipv4.values[ipv4.valid])
        return addresses


def as_blobs(rows: _Octets) -> NDArray[np.void]:
    """Rows of bytes as single values, whose `tolist` gives `bytes`."""
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1]}")[:, 0]


def _lengths(column: Column) -> Ints:
    assert column.lengths is not None
    lengths: Ints = column.lengths * column.valid
    return lengths


def _gathered(buffer: _Octets, starts: Ints, lengths: Ints, width: int) -> _Octets:
    rows = np.zeros((len(starts), width), np.uint8)
    match.gather(buffer, starts, lengths, width, rows.ravel())
    return rows


def _short_addresses(prefix: bytes, values: NDArray[np.uint64]) -> _Octets:
    rows = np.empty((len(values), ADDRESS_BYTES), np.uint8)
    rows[:, : len(prefix)] = np.frombuffer(prefix, np.uint8)
    rows[:, len(prefix) :] = values.astype(">u4").view(np.uint8).reshape(-1, 4)
    return rows


def _hashed(seeds: Ints, *parts: NDArray[Any]) -> Ints:
    hashes = seeds.copy()
    for part in parts:
        width = part.nbytes // len(part)
        starts = np.arange(0, part.nbytes, width)
        match.digest(np.ascontiguousarray(part).view(np.uint8).ravel(), starts, np.full(len(part), width), hashes)
    return hashes


def lid_address(lid: int) -> bytes:
    return _LID_MARK + lid.to_bytes(4, "big")


_NOBODY = lid_address(PERMISSIVE_LID)


def lid_of(address: bytes) -> int | None:
    """Of an address or a target."""
    return int.from_bytes(address[len(_LID_MARK) : ADDRESS_BYTES], "big") if address.startswith(_LID_MARK) else None


def path_of(target: bytes) -> bytes:
    """Empty unless it is a directed route."""
    return target[ADDRESS_BYTES + 1 :][: target[ADDRESS_BYTES]] if len(target) > ADDRESS_BYTES else b""


def with_path(target: bytes, path: bytes) -> bytes:
    return target[:ADDRESS_BYTES] + bytes([len(path)]) + path.ljust(MAX_PATH, b"\0")


@lru_cache(maxsize=1 << 16)
def place_words(place: bytes) -> str:
    """An address or a target: `LID 4`, `192.0.2.1`, `path 0,1,10`, `LID 4 path 0,7`."""
    lid, path = lid_of(place), ",".join(map(str, path_of(place)))
    if lid == PERMISSIVE_LID:
        return f"path {path}" if path else "permissive"
    if lid is None:
        address = ipaddress.IPv6Address(place[:ADDRESS_BYTES])
        start = str(address.ipv4_mapped or address_text(address.packed))
    else:
        start = f"LID {lid}"
    return f"{start} path {path}" if path else start
