"""NVMe over Fabrics. Every number in it is little-endian."""

from functools import partial

from rdmascope.layout import Field, Header, Is, Kind, Place, Reserved
from rdmascope.wire.upper.services import Part

_Field = partial(Field, little=True)
_SPEC = "Linux nvme.h, nvme-rdma.h"

IO_OPCODES = {
    0x00: "flush", 0x01: "write", 0x02: "read", 0x04: "write_uncorrectable", 0x05: "compare", 0x08: "write_zeroes",
    0x09: "dataset_management", 0x0C: "verify", 0x0D: "reservation_register", 0x0E: "reservation_report",
    0x11: "reservation_acquire", 0x15: "reservation_release", 0x19: "copy", 0x79: "zone_management_send",
    0x7A: "zone_management_receive", 0x7D: "zone_append",
}  # fmt: skip
ADMIN_OPCODES = {
    0x02: "get_log_page", 0x06: "identify", 0x08: "abort", 0x09: "set_features", 0x0A: "get_features",
    0x0C: "async_event_request", 0x0D: "namespace_management", 0x10: "firmware_commit", 0x11: "firmware_download",
    0x14: "device_self_test", 0x15: "namespace_attachment", 0x18: "keep_alive", 0x19: "directive_send",
    0x1A: "directive_receive", 0x80: "format_nvm", 0x81: "security_send", 0x82: "security_receive", 0x84: "sanitize",
    0x86: "get_lba_status",
}  # fmt: skip
FABRICS_TYPES = {
    0x00: "property_set", 0x01: "connect", 0x04: "property_get", 0x05: "authentication_send",
    0x06: "authentication_receive", 0x08: "disconnect",
}  # fmt: skip
BLOCK_OPCODES = (0x01, 0x02, 0x04, 0x05, 0x08, 0x0C, 0x7D)  # those that name a range of blocks

REJECT_STATUSES = dict(enumerate((
    "invalid private data length", "invalid record format", "invalid queue ID", "invalid host send queue size",
    "invalid host receive queue size", "no resources", "invalid IRD", "invalid ORD", "invalid controller ID",
), 1))  # fmt: skip

# The status code type, then the code.
_STATUSES = dict(enumerate((
    "success", "invalid opcode", "invalid field", "command ID conflict", "data transfer error", "aborted by power loss",
    "internal error", "aborted on request", "aborted with its queue", "aborted: fused command failed",
    "aborted: fused command missing", "invalid namespace or format", "command sequence error", "invalid SGL segment",
    "invalid SGL count", "invalid data SGL length", "invalid metadata SGL length", "invalid SGL type",
))) | {
    0x016: "invalid SGL offset", 0x019: "keep-alive timer expired", 0x01D: "sanitize in progress",
    0x020: "namespace is write protected", 0x021: "command interrupted", 0x022: "transient transport error",
    0x080: "LBA out of range", 0x081: "capacity exceeded", 0x082: "namespace not ready", 0x083: "reservation conflict",
    0x084: "format in progress", 0x101: "invalid queue ID", 0x102: "invalid queue size", 0x103: "too many aborts",
    0x105: "too many event requests", 0x109: "invalid log page", 0x10A: "invalid format",
    0x10D: "feature cannot be saved", 0x10E: "feature cannot be changed", 0x10F: "feature is not per namespace",
    0x1B8: "zone boundary error", 0x1B9: "zone is full", 0x1BA: "zone is read-only", 0x1BB: "zone is offline",
    0x1BC: "invalid write to a zone", 0x280: "write fault", 0x281: "unrecovered read error", 0x282: "guard check error",
    0x283: "application tag check error", 0x284: "reference tag check error", 0x285: "compare failure",
    0x286: "access denied", 0x287: "unwritten block", 0x300: "internal path error", 0x301: "ANA persistent loss",
    0x302: "ANA inaccessible", 0x303: "ANA transition", 0x360: "controller path error", 0x370: "host path error",
    0x371: "aborted by the host",
}  # fmt: skip
# These codes mean one thing after a fabrics command and another after an I/O command.
_STATUSES_AFTER = {
    Part.NVME_FABRICS: {
        0x180: "incompatible format", 0x181: "controller busy", 0x182: "invalid connect parameters",
        0x183: "restart discovery", 0x184: "invalid host", 0x190: "discovery restarted",
        0x191: "authentication required",
    },
    Part.NVME_IO: {0x180: "conflicting attributes", 0x181: "invalid protection information", 0x182: "read-only range"},
}  # fmt: skip
_OPERATIONS = {Part.NVME_IO: IO_OPCODES, Part.NVME_ADMIN: ADMIN_OPCODES, Part.NVME_FABRICS: FABRICS_TYPES}


def operation_word(part: Part, code: int) -> str:
    return _OPERATIONS[part].get(code) or f"{part.name.removeprefix('NVME_').lower()}_{code:#04x}"


def status_words(status: int, command: Part = Part.NONE) -> str:
    return _STATUSES.get(status) or _STATUSES_AFTER.get(command, {}).get(status) or f"status {status:#05x}"


_FORMAT = _Field("recfmt", 0, 16, "Format of this record")

REQUEST = Header("nvme-rdma.cm.req", "NVMe-oF connect request", 10, _SPEC, (
    _FORMAT,
    _Field("qid", 16, 16, "Queue: 0 is the admin queue"),
    _Field("hrqsize", 32, 16, "Entries in the host's receive queue"),
    _Field("hsqsize", 48, 16, "Entries in the host's send queue, less one"),
    _Field("cntlid", 64, 16, "Controller, for an I/O queue"),
))  # fmt: skip
ACCEPT = Header("nvme-rdma.cm.rsp", "NVMe-oF connect accept", 4, _SPEC, (
    _FORMAT,
    _Field("crqsize", 16, 16, "Entries in the controller's receive queue"),
))  # fmt: skip
REJECT = Header("nvme-rdma.cm.rej", "NVMe-oF connect reject", 4, _SPEC, (
    _FORMAT,
    _Field("status", 16, 16, "Why", names=REJECT_STATUSES),
))  # fmt: skip


def _command(title: str, opcodes: dict[int, str], subject: tuple[Field, ...], *words: Field) -> Header:
    keyed = Is("nvme.cmd.sgl.type", [4])
    return Header("nvme.cmd", title, 64, _SPEC, (
        _Field("opc", 0, 8, "Opcode; its meaning depends on the queue", Kind.HEX, names=opcodes),
        _Field("fuse_op", 8, 2, "Place in a fused pair"),
        Reserved(10, 4, little=True),
        _Field("psdt", 14, 2, "How the data is described; 1 is by SGL"),
        _Field("cid", 16, 16, "Command ID", Kind.HEX, aliases=("nvme.cid",)),
        *subject,
        Reserved(64, 128),
        _Field("sgl1.addr", 192, 64, "The data's address at the host, or its offset in this message", Kind.HEX),
        _Field("sgl1.len", 256, 24, "Bytes of data"),
        _Field("sgl1.key", 280, 32, "Remote key of the data", Kind.HEX, when=keyed),
        _Field("sgl.subtype", 312, 4, "Addressing", names={0: "address", 1: "offset", 15: "address; invalidate key"}),
        _Field("sgl.type", 316, 4, "Where the data is", names={0: "in this message", 4: "at the host"}),
        *(_Field(f"dword{word}", 32 * word, 32, "For the command's own use", Kind.HEX) for word in range(10, 16)),
        *words,
    ))  # fmt: skip


_NAMESPACE = (_Field("nsid", 32, 32, "Namespace"),)
_BLOCKS = Is("nvme.cmd.opc", BLOCK_OPCODES)

ADMIN = _command("NVMe admin command", ADMIN_OPCODES, _NAMESPACE)
IO = _command(
    "NVMe I/O command", IO_OPCODES, _NAMESPACE,
    _Field("slba", 320, 64, "First block", part=True, when=_BLOCKS),
    _Field("nlb", 384, 16, "Number of blocks, less one", part=True, when=_BLOCKS),
    _Field("fua", 414, 1, "Force unit access", part=True, when=_BLOCKS),
)  # fmt: skip
FABRICS = _command("NVMe fabrics command", {0x7F: "fabrics"}, (
    _Field("fctype", 32, 8, "Which fabrics command", names=FABRICS_TYPES, aliases=("nvme.fabrics.cmd.fctype",)),
    Reserved(40, 24),
))  # fmt: skip
CONNECT = Header("nvme.fabrics.cmd.connect", "NVMe connect", 12, _SPEC, (
    _FORMAT,
    _Field("qid", 16, 16, "Queue: 0 is the admin queue"),
    _Field("sqsize", 32, 16, "Entries in the submission queue, less one"),
    _Field("cattr", 48, 8, "Attributes", Kind.HEX),
    Reserved(56, 8),
    _Field("kato", 64, 32, "Keep-alive timeout in milliseconds"),
))  # fmt: skip

COMPLETION = Header("nvme.cqe", "NVMe completion", 16, _SPEC, (
    _Field("dword0", 0, 32, "Result", Kind.HEX),
    _Field("dword1", 32, 32, "Result, upper half", Kind.HEX),
    _Field("sqhd", 64, 16, "Head of the submission queue"),
    _Field("sqid", 80, 16, "Submission queue"),
    _Field("cid", 96, 16, "Command ID", Kind.HEX, aliases=("nvme.cid",)),
    _Field("status", 112, 16, "Outcome, with its flags", Kind.HEX),
    _Field("status.code", 113, 11, "Status type and code together; 0 is success", Kind.HEX, part=True,
           names=_STATUSES),
    _Field("status.sc", 113, 8, "Status code", Kind.HEX, part=True),
    _Field("status.sct", 121, 3, "Status type", part=True,
           names={0: "generic", 1: "command specific", 2: "media", 3: "path", 7: "vendor"}),
    _Field("status.m", 126, 1, "The error log has more", part=True),
    _Field("status.dnr", 127, 1, "Do not retry", part=True),
))  # fmt: skip

PLACES = (
    Place(REQUEST, Part.NVME_REQUEST.name),
    Place(ACCEPT, Part.NVME_ACCEPT.name),
    Place(REJECT, Part.NVME_REJECT.name),
    Place(IO, Part.NVME_IO.name),
    Place(ADMIN, Part.NVME_ADMIN.name),
    Place(FABRICS, Part.NVME_FABRICS.name),
    Place(CONNECT, FABRICS, 40, (Is("nvme.cmd.fctype", [1]),)),
    Place(COMPLETION, Part.NVME_COMPLETION.name),
)
