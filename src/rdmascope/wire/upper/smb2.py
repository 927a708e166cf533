"""The SMB2 header, its commands, and the statuses that matter for a diagnosis."""

from functools import partial

from rdmascope.layout import Field, Header, Is, Kind, Place, Reserved
from rdmascope.wire.upper.services import Part

_Little = partial(Field, little=True)

COMMANDS = dict(enumerate((
    "negotiate", "session_setup", "logoff", "tree_connect", "tree_disconnect", "create", "close", "flush", "read",
    "write", "lock", "ioctl", "cancel", "echo", "query_directory", "change_notify", "query_info", "set_info",
    "oplock_break",
)))  # fmt: skip

# Steps of an exchange that goes well.
NO_FAILURES = {
    0x00000000: "success", 0x00000103: "pending", 0x0000010B: "notify cleanup", 0x0000010C: "notify enum dir",
    0x80000005: "buffer overflow", 0x80000006: "no more files", 0xC0000011: "end of file",
    0xC0000016: "more processing required",
}  # fmt: skip
# The server or its storage could not do the work.
FAULTS = {
    0xC0000001: "unsuccessful", 0xC0000017: "no memory", 0xC0000032: "disk corrupt", 0xC000003E: "data error",
    0xC000003F: "CRC error", 0xC0000044: "quota exceeded", 0xC000007F: "disk full", 0xC000009C: "device data error",
    0xC000009D: "device not connected", 0xC00000B5: "I/O timeout", 0xC00000C4: "unexpected network error",
    0xC00000E5: "internal error", 0xC00000E9: "unexpected I/O error", 0xC0000102: "file corrupt",
    0xC0000185: "I/O device error",
}  # fmt: skip
# The client has to wait, log on or connect again.
SETBACKS = {
    0xC000006D: "logon failure", 0xC000009A: "insufficient resources", 0xC00000A3: "device not ready",
    0xC00000C9: "network name deleted", 0xC00000D0: "request not accepted", 0xC0000203: "user session deleted",
    0xC0000205: "insufficient server resources", 0xC000022D: "retry", 0xC0000466: "server unavailable",
    0xC0000467: "file not available", 0xC0000480: "share unavailable",
}  # fmt: skip
CANCELLED = 0xC0000120
STATUSES = NO_FAILURES | FAULTS | SETBACKS | {
    0x8000002D: "stopped on symlink", 0xC0000003: "invalid info class", 0xC0000008: "invalid handle",
    0xC000000D: "invalid parameter", 0xC000000F: "no such file", 0xC0000010: "invalid device request",
    0xC0000022: "access denied", 0xC0000023: "buffer too small", 0xC0000033: "object name invalid",
    0xC0000034: "object name not found", 0xC0000035: "object name collision", 0xC000003A: "object path not found",
    0xC0000043: "sharing violation", 0xC0000054: "file lock conflict", 0xC0000055: "lock not granted",
    0xC0000056: "delete pending", 0xC00000BA: "file is a directory", 0xC00000BB: "not supported",
    0xC00000CC: "bad network name", 0xC0000101: "directory not empty", 0xC0000103: "not a directory",
    CANCELLED: "cancelled", 0xC0000128: "file closed", 0xC000019C: "file system driver required",
    0xC0000225: "not found", 0xC0000257: "path not covered", 0xC000035C: "network session expired",
}  # fmt: skip


def command_word(code: int) -> str:
    return COMMANDS.get(code, f"command_{code}")


def status_words(status: int) -> str:
    return STATUSES.get(status, f"status {status:#010x}")


_REPLY, _SYNCHRONOUS = Is("smb2.flags.response", [1]), Is("smb2.flags.async", [0])
HEADER = Header("smb2", "SMB2", 64, "Linux smb2pdu.h", (
    Field("protocol_id", 0, 32, "Marks a message that is neither encrypted nor compressed", Kind.HEX),
    _Little("header_len", 32, 16, "Bytes of this header"),
    _Little("credit.charge", 48, 16, "Credits that the call uses, one for each 64 KiB"),
    _Little("nt_status", 64, 32, "Outcome", Kind.HEX, names=STATUSES, when=_REPLY),
    _Little("cmd", 96, 16, "Command", names=COMMANDS),
    _Little("credits.requested", 112, 16, "Credits that the client asks for", when=Is("smb2.flags.response", [0])),
    _Little("credits.granted", 112, 16, "Credits that the server grants", part=True, when=_REPLY),
    _Little("flags", 128, 32, "Flags", Kind.HEX),
    _Little("flags.response", 128, 1, "A reply", part=True),
    _Little("flags.async", 129, 1, "The server has put the call off", part=True),
    _Little("flags.chained", 130, 1, "Acts on the file of the call before it", part=True),
    _Little("chain_offset", 160, 32, "Where the message's next header starts, or 0", Kind.HEX),
    _Little("msg_id", 192, 64, "Ties the reply to the call"),
    Reserved(256, 32),
    _Little("tid", 288, 32, "The share", Kind.HEX, when=_SYNCHRONOUS),
    _Little("sesid", 320, 64, "The session", Kind.HEX),
    Field("signature", 384, 128, "Signature", Kind.BYTES),
))  # fmt: skip

PLACES = (Place(HEADER, Part.SMB2.name),)
