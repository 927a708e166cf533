"""The transport headers of SMB Direct, iSER and SRP."""

from functools import partial

from rdmascope.layout import Field, Header, Is, Kind, Place, Reserved
from rdmascope.wire.upper.services import Part

_Little = partial(Field, little=True)

_VERSIONS = (
    _Little("version.min", 0, 16, "Lowest version that the sender speaks", Kind.HEX),
    _Little("version.max", 16, 16, "Highest version that the sender speaks", Kind.HEX),
)


def _requested(at: int) -> Field:
    return _Little("credits.requested", at, 16, "Send credits that the sender asks for")


def _granted(at: int) -> Field:
    return _Little("credits.granted", at, 16, "Send credits that the sender grants")


def _sizes(at: int) -> tuple[Field, ...]:
    return (
        _Little("preferred_send_size", at, 32, "The longest message that the sender wants to send"),
        _Little("max_receive_size", at + 32, 32, "The longest message that the sender can receive"),
        _Little("max_fragmented_size", at + 64, 32, "The longest SMB message that the sender can reassemble"),
    )


SMB_REQUEST = Header("smb_direct", "SMB Direct negotiate request", 20, "MS-SMBD 2.2.1", (
    *_VERSIONS, Reserved(32, 16), _requested(48), *_sizes(64),
))  # fmt: skip
SMB_RESPONSE = Header("smb_direct", "SMB Direct negotiate response", 32, "MS-SMBD 2.2.2", (
    *_VERSIONS,
    _Little("version.negotiated", 32, 16, "The version chosen", Kind.HEX),
    Reserved(48, 16),
    _requested(64),
    _granted(80),
    _Little("status", 96, 32, "Outcome, as an NTSTATUS", Kind.HEX),
    _Little("max_read_write_size", 128, 32, "The longest RDMA READ or WRITE"),
    *_sizes(160),
))  # fmt: skip
SMB_DATA = Header("smb_direct", "SMB Direct data", 20, "MS-SMBD 2.2.3", (
    _requested(0),
    _granted(16),
    _Little("flags", 32, 16, "1 asks for a prompt answer", Kind.HEX),
    Reserved(48, 16),
    _Little("remaining_length", 64, 32, "Bytes of this SMB message that are still to come"),
    _Little("data_offset", 96, 32, "Where the data starts"),
    _Little("data_length", 128, 32, "Bytes of data"),
))  # fmt: skip

_CONTROL = Is("iser.flags.opcode", [1])
ISER = Header("iser", "iSCSI Extensions for RDMA", 28, "RFC 7145", (
    Field("flags", 0, 8, "Opcode and flags", Kind.HEX),
    Field("flags.opcode", 0, 4, "Kind of message", names={1: "control", 2: "hello", 3: "hello reply"}, part=True),
    Field("flags.wsv", 4, 1, "The write key is valid", part=True, when=_CONTROL),
    Field("flags.rsv", 5, 1, "The read key is valid", part=True, when=_CONTROL),
    Reserved(8, 8),
    Field("ird", 16, 16, "READs that the initiator can serve at once", when=Is("iser.flags.opcode", [2])),
    Field("ord", 16, 16, "READs that the target will have open", part=True, when=Is("iser.flags.opcode", [3])),
    Field("write_stag", 32, 32, "Remote key of the data to write", Kind.HEX, when=_CONTROL),
    Field("write_base_offset", 64, 64, "Address of the data to write", Kind.HEX, when=_CONTROL),
    Field("read_stag", 128, 32, "Remote key of the buffer to read into", Kind.HEX, when=_CONTROL),
    Field("read_base_offset", 160, 64, "Address of the buffer to read into", Kind.HEX, when=_CONTROL),
))  # fmt: skip

_SRP_OPCODES = {
    0x00: "login request", 0x01: "task management", 0x02: "command", 0x03: "initiator logout",
    0x41: "credit response", 0x42: "event response", 0x80: "target logout", 0x81: "credit request",
    0x82: "event request", 0xC0: "login response", 0xC1: "response", 0xC2: "login reject",
}  # fmt: skip
_GRANTS = Is("ib_srp.opcode", [0x81, 0x82, 0xC0, 0xC1])
# Wireshark's `srp` is another protocol.
SRP = Header("ib_srp", "SCSI RDMA Protocol", 16, "Linux srp.h", (
    Field("opcode", 0, 8, "Kind of message", Kind.HEX, names=_SRP_OPCODES),
    Reserved(8, 24),
    Field("req_lim_delta", 32, 32, "Credits that the target grants", when=_GRANTS),
    Field("reason", 32, 32, "Why the target refuses", Kind.HEX, part=True, when=Is("ib_srp.opcode", [0x80, 0xC2])),
    Field("tag", 64, 64, "Ties the response to the request", Kind.HEX),
))  # fmt: skip
SRP_COMMAND = Header("ib_srp", "SRP command", 32, "Linux srp.h", (
    Reserved(0, 32),
    Field("lun", 32, 64, "Logical unit", Kind.HEX),
    Reserved(96, 32),
    Field("cdb", 128, 128, "SCSI command", Kind.BYTES),
))  # fmt: skip
SRP_RESPONSE = Header("ib_srp", "SRP response", 4, "Linux srp.h", (
    Reserved(0, 16),
    Field("flags", 16, 8, "Which counts and data follow", Kind.HEX),
    Field("status", 24, 8, "SCSI status", Kind.HEX, names={0: "good", 2: "check condition", 8: "busy"}),
))  # fmt: skip

PLACES = (
    Place(SMB_REQUEST, Part.SMB_REQUEST.name),
    Place(SMB_RESPONSE, Part.SMB_RESPONSE.name),
    Place(SMB_DATA, Part.SMB_DATA.name),
    Place(ISER, Part.ISER.name),
    Place(SRP, Part.SRP.name),
    Place(SRP_COMMAND, SRP, SRP.size, (Is("ib_srp.opcode", [0x02]),)),
    Place(SRP_RESPONSE, SRP, SRP.size, (Is("ib_srp.opcode", [0xC1]),)),
)
