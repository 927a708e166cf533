"""RPC over RDMA version 1, and the RPC header that it carries."""

from enum import IntEnum

from rdmascope.layout import Field, Header, Is, Kind, Place, Repeat, Reserved, Scaled, names_of
from rdmascope.wire.upper import nfs
from rdmascope.wire.upper.services import Part


class Procedure(IntEnum):
    RDMA_MSG = 0
    RDMA_NOMSG = 1  # the RPC message itself travels in a chunk
    RDMA_MSGP = 2
    RDMA_DONE = 3
    RDMA_ERROR = 4


TRANSPORT_ERRORS = {1: "unsupported transport version", 2: "bad chunk list"}
REFUSALS = dict(enumerate((
    "success", "program unavailable", "program version mismatch", "procedure unavailable", "garbage arguments",
    "system error",
)))  # fmt: skip
DENIALS = {0: "RPC version mismatch", 1: "authentication error"}


def _show_size(code: int) -> str:
    return f"{code + 1} KiB"


PRIVATE = Header("rpcordma.cm", "RPC over RDMA private data", 8, "RFC 8797", (
    Field("magic", 0, 32, "Marks this format", Kind.HEX),
    Field("version", 32, 8, "Version of this format"),
    Reserved(40, 7),
    Field("invalidate", 47, 1, "The sender accepts remote invalidation"),
    Field("send_size", 48, 8, "The longest message that the sender sends inline", show=_show_size),
    Field("receive_size", 56, 8, "The longest message that the sender receives inline", show=_show_size),
))  # fmt: skip

TRANSPORT = Header("rpcordma", "RPC over RDMA", 16, "RFC 8166", (
    Field("xid", 0, 32, "Ties the reply to the call", Kind.HEX),
    Field("version", 32, 32, "Transport version"),
    Field("flow_control", 64, 32, "Credits: asked for in a call, granted in a reply"),
    Field("msg_type", 96, 32, "What follows", names=names_of(Procedure)),
))  # fmt: skip
ERROR = Header("rpcordma", "RPC over RDMA error", 4, "RFC 8166", (
    Field("errcode", 0, 32, "Why the call was not processed", names=TRANSPORT_ERRORS),
))  # fmt: skip
READ_SEGMENT = Header("rpcordma", "Read list entry", 8, "RFC 8166", (
    Reserved(0, 32),
    Field("position", 32, 32, "Where in the RPC message the data belongs"),
))  # fmt: skip
SEGMENT = Header("rpcordma", "RDMA segment", 16, "RFC 8166", (
    Field("rdma_handle", 0, 32, "Remote key", Kind.HEX),
    Field("rdma_length", 32, 32, "Bytes"),
    Field("rdma_offset", 64, 64, "Address", Kind.HEX),
))  # fmt: skip


def _chunk(kind: str) -> tuple[Place, Place]:
    count = Field("segment_count", 0, 32, f"Segments in the {kind} chunk", aliases=("rpcordma.segment_count",))
    chunk = Header(f"rpcordma.{kind}", f"{kind.title()} chunk", 4, "RFC 8166", (count,))
    segments = Repeat(SEGMENT.size, Scaled(f"{chunk.name}.segment_count"))
    return Place(chunk, f"{kind}_chunk"), Place(SEGMENT, chunk, chunk.size, repeat=segments)


_OPENING = (
    Field("xid", 0, 32, "Ties the reply to the call", Kind.HEX),
    Field("msgtyp", 32, 32, "Call or reply", names={0: "call", 1: "reply"}),
)
CALL = Header("rpc", "RPC call", 24, "RFC 5531", (
    *_OPENING,
    Field("version", 64, 32, "RPC version"),
    Field("program", 96, 32, "Program", names=nfs.PROGRAMS),
    Field("programversion", 128, 32, "The program's version"),
    Field("procedure", 160, 32, "Procedure"),
))  # fmt: skip
REPLY = Header("rpc", "RPC reply", 12, "RFC 5531", (
    *_OPENING,
    Field("replystat", 64, 32, "Whether the caller was admitted", names={0: "accepted", 1: "denied"}),
))  # fmt: skip
ACCEPTED = Header("rpc", "RPC outcome", 4, "RFC 5531", (
    Field("state_accept", 0, 32, "Whether the procedure ran", names=REFUSALS),
))  # fmt: skip
# Not named `nfs`, which as a filter would promise every NFS message.
NFS4_OPERATION = Header("rpc", "NFS version 4 compound", 4, "RFC 8881", (
    Field("nfs_operation", 0, 32, "The first operation that is more than preparation; else the last",
          names=nfs.V4_OPERATIONS, aliases=("nfs.main_opcode",)),
))  # fmt: skip

_READ_LIST = Repeat(READ_SEGMENT.size + SEGMENT.size, Scaled("rpcordma.reads_count"))

PLACES = (
    Place(PRIVATE, Part.RPC_PRIVATE.name),
    Place(TRANSPORT, Part.RPC_TRANSPORT.name),
    Place(ERROR, TRANSPORT, TRANSPORT.size, (Is("rpcordma.msg_type", [Procedure.RDMA_ERROR]),)),
    Place(READ_SEGMENT, TRANSPORT, TRANSPORT.size, repeat=_READ_LIST),
    Place(SEGMENT, READ_SEGMENT, READ_SEGMENT.size),
    *_chunk("write"),
    *_chunk("reply"),
    Place(CALL, Part.RPC_CALL.name),
    Place(REPLY, Part.RPC_REPLY.name),
    Place(ACCEPTED, Part.RPC_ACCEPTED.name),
    Place(NFS4_OPERATION, Part.NFS4_OPERATION.name),
)
