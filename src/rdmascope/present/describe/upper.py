"""What a line adds for a packet that opens a message of an upper protocol."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rdmascope.batch import LinkType, Mask
from rdmascope.decode import catalog
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.values import raw_value
from rdmascope.layout import plain_value
from rdmascope.wire.upper import nfs, nvme, smb2
from rdmascope.wire.upper.services import Part


@dataclass(frozen=True)
class _Piece:
    """`form` with a field's value in it; nothing where the field is null. `words` replaces the field's own names."""

    form: str
    name: str
    words: Callable[[int], str] | None = None

    def texts(self, decoded: Decoded) -> list[str]:
        entry = catalog.resolve(self.name)
        column = decoded.column(entry)
        if not column.valid.any():
            return [""] * len(decoded)
        if column.lengths is None:
            values: list[Any] = column.values.tolist()
        else:
            values = [raw_value(decoded, column, row) for row in range(len(decoded))]

        @cache
        def text(value: Any) -> str:
            if self.words:
                return self.form.format(self.words(value))
            named = entry.field.names and entry.field.names.get(value)
            return self.form.format(named or plain_value(entry.kind, value))

        return [text(value) if valid else "" for value, valid in zip(values, column.valid.tolist(), strict=True)]


def _command(part: Part, field: str) -> tuple[_Piece, ...]:
    return (
        _Piece(" {}", field, lambda code: nvme.operation_word(part, code)),
        _Piece(" cid={:#06x}", "nvme.cmd.cid"),
        _Piece(" nsid={}", "nvme.cmd.nsid"),
        _Piece(" lba={}", "nvme.cmd.slba"),
        _Piece(" bytes={}", "nvme.cmd.sgl1.len"),
    )


_NETWORK = (
    *(_Piece(form, f"{ip}.{end}") for ip in ("ip", "ipv6") for form, end in ((" {}", "src"), (" > {}", "dst"))),
    _Piece(" {}", "ip.proto"),
    _Piece(" {}", "ipv6.nxt"),
    *(
        _Piece(form, f"{ports}.{end}port")
        for ports in ("tcp", "udp")
        for form, end in ((" {}", "src"), (" > {}", "dst"))
    ),
    _Piece(" ARP {}", "arp.opcode"),
    _Piece(" {}", "arp.src.proto_ipv4"),
    _Piece(" > {}", "arp.dst.proto_ipv4"),
)
_RPC = (
    _Piece(" {}", "rpc.msgtyp"),
    _Piece(" {}", "rpc.program"),
    _Piece(" v{}", "rpc.programversion"),
    _Piece(" proc={}", "rpc.procedure"),
    _Piece(" {}", "nfs.main_opcode", lambda code: nfs.V4_OPERATIONS.get(code, f"op={code}")),
    _Piece("{}", "rpcordma.msg_type", lambda kind: " in a chunk" if kind == 1 else ""),
    _Piece(" error: {}", "rpcordma.errcode"),
    _Piece(" xid={:#010x}", "rpcordma.xid"),
    _Piece(" credits={}", "rpcordma.flow_control"),
)
_CREDITS = _Piece(" credits={}", "smb_direct.credits.granted")
_SMB2 = (
    _Piece(" SMB2 {}", "smb2.cmd", smb2.command_word),
    _Piece(" mid={}", "smb2.msg_id"),
    _Piece(" reply: {}", "smb2.nt_status", smb2.status_words),
    _Piece("{}", "smb2.chain_offset", lambda offset: " and more" if offset else ""),
)

_NOTES: dict[int, tuple[str, tuple[_Piece, ...]]] = {
    Part.NVME_IO: ("NVMe", _command(Part.NVME_IO, "nvme.cmd.opc")),
    Part.NVME_ADMIN: ("NVMe", _command(Part.NVME_ADMIN, "nvme.cmd.opc")),
    Part.NVME_FABRICS: ("NVMe", _command(Part.NVME_FABRICS, "nvme.cmd.fctype")),
    Part.NVME_COMPLETION: (
        "NVMe completion",
        (_Piece(" cid={:#06x}", "nvme.cqe.cid"), _Piece(" {}", "nvme.cqe.status.code", nvme.status_words)),
    ),
    Part.RPC_TRANSPORT: ("RPC", _RPC),
    Part.SMB_REQUEST: ("SMB Direct negotiate request", ()),
    Part.SMB_RESPONSE: ("SMB Direct negotiate response", (_CREDITS,)),
    Part.SMB_DATA: ("SMB Direct", (_Piece(" data={}", "smb_direct.data_length"), _CREDITS, *_SMB2)),
    Part.ISER: ("iSER", (_Piece(" {}", "iser.flags.opcode"),)),
    Part.SRP: ("SRP", (_Piece(" {}", "ib_srp.opcode"), _Piece(" tag={:#x}", "ib_srp.tag"))),
    Part.SDP: ("SDP", (_Piece(" {}", "infiniband_sdp.bsdh.mid"), _Piece(" seq={}", "infiniband_sdp.bsdh.mseq"))),
    Part.IPOIB: ("IPoIB", _NETWORK),
    Part.EOIB: ("EoIB", _NETWORK),
    Part.FCOIB: ("FCoIB", (_Piece(" {}", "fcoib.sof"),)),
}


class UpperDescriber:
    def notes(self, decoded: Decoded, wanted: Mask) -> Iterator[tuple[int, str]]:
        if decoded.upper:
            parts = decoded.upper.rows["part"] * (wanted & (decoded.layers["mad"] < 0))
            for part in np.flatnonzero(np.bincount(parts)).tolist():
                if part:
                    yield from _described(decoded, parts == part, *_NOTES[part])
        if len(decoded) and decoded.batch.frames["link"][0] == LinkType.IPOIB:
            yield from _described(decoded, wanted & (decoded.layers["ethertype"] == 0x0806), "IPoIB", _NETWORK)


def _described(decoded: Decoded, chosen: Mask, title: str, pieces: tuple[_Piece, ...]) -> Iterator[tuple[int, str]]:
    rows = np.flatnonzero(chosen)
    taken = decoded.take(rows)
    texts = zip([title] * len(rows), *(piece.texts(taken) for piece in pieces), strict=True)
    return zip(rows.tolist(), map("".join, texts), strict=True)
