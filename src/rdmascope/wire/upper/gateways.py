"""Sockets, Ethernet and Fibre Channel over InfiniBand: SDP, EoIB and FCoIB."""

from rdmascope.layout import Field, Header, Kind, Place, Reserved
from rdmascope.wire.link import ETHERNET
from rdmascope.wire.upper.services import Part

_SDP_MESSAGES = dict(enumerate((
    "Hello", "HelloAck", "DisConn", "AbortConn", "SendSm", "RdmaWrCompl", "RdmaRdCompl", "ModeChange", "SrcAvailCancel",
    "SinkAvailCancel", "SinkCancelAck", "ChRcvBuf", "ChRcvBufAck", "SuspComm", "SuspCommAck",
))) | {0xFD: "SinkAvail", 0xFE: "SrcAvail", 0xFF: "Data"}  # fmt: skip

SDP = Header("infiniband_sdp.bsdh", "Sockets Direct Protocol", 16, "Wireshark packet-infiniband_sdp.c", (
    Field("mid", 0, 8, "Kind of message", Kind.HEX, names=_SDP_MESSAGES),
    Field("flags", 8, 8, "Urgent data present 1, pending 2; pipelining asked for 4", Kind.HEX),
    Field("bufs", 16, 16, "Receive buffers that the sender has posted"),
    Field("len", 32, 32, "Length of the message with this header"),
    Field("mseq", 64, 32, "Message sequence number"),
    Field("mseqack", 96, 32, "The last message received"),
))  # fmt: skip

EOIB = Header("eoib", "Ethernet over InfiniBand", 4, "Wireshark packet-infiniband.c", (
    Field("signature", 0, 2, "Always 3"),
    Field("version", 2, 2, "Version"),
    Field("tcp_chk", 4, 2, "State of the TCP or UDP checksum"),
    Field("ip_chk", 6, 2, "State of the IP checksum"),
    Reserved(8, 1),
    Field("fcs", 9, 1, "The frame has its FCS"),
    Field("ms", 10, 1, "More segments follow"),
    Field("ip_seg_offset", 11, 5, "Offset of this segment"),
    Field("ip_seg_id", 16, 16, "Ties the segments of a frame together"),
))  # fmt: skip

FRAME_STARTS = {
    0x28: "SOFf", 0x29: "SOFi4", 0x2D: "SOFi2", 0x2E: "SOFi3",
    0x31: "SOFn4", 0x35: "SOFn2", 0x36: "SOFn3", 0x39: "SOFc4",
}  # fmt: skip
FRAME_ENDS = (0x41, 0x42, 0x44, 0x46, 0x49, 0x4E, 0x4F, 0x50)

FCOIB = Header("fcoib", "Fibre Channel over InfiniBand", 16, "Wireshark packet-fcoib.c", (
    Field("sig", 0, 2, "Always 1"),
    Reserved(2, 14),
    Field("ver", 16, 4, "Version"),
    Reserved(20, 100),
    Field("sof", 120, 8, "Start of frame", Kind.HEX, names=FRAME_STARTS),
))  # fmt: skip

PLACES = (
    Place(SDP, Part.SDP.name),
    Place(EOIB, Part.EOIB.name),
    Place(ETHERNET, "ethernet"),
    Place(FCOIB, Part.FCOIB.name),
)
