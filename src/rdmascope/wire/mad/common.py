"""The header that opens every management datagram."""

from rdmascope.layout import Field, Header, Kind, Place, Reserved

CM_CLASS = 0x07

MAD = Header("mad", "Management Datagram", 24, "IBA vol. 1, 13.4.3", (
    Field("baseversion", 0, 8, "Format version: 1 on InfiniBand, 0x80 for Omni-Path's own"),
    Field("mgmtclass", 8, 8, "Management class", Kind.HEX),
    Field("classversion", 16, 8, "Version of the class"),
    Field("method", 24, 8, "Method; the top bit marks a response", Kind.HEX),
    Field("status", 32, 16, "Outcome, in a response", Kind.HEX),
    Field("classspecific", 48, 16, "For the class's own use", Kind.HEX),
    Field("transactionid", 64, 64, "Ties a response to its request", Kind.HEX),
    Field("attributeid", 128, 16, "What is asked for or told", Kind.HEX),
    Reserved(144, 16),
    Field("attributemodifier", 160, 32, "Which one: a port or a block, by attribute", Kind.HEX),
    Field("data", 192, 0, "What follows the common header", Kind.BYTES),
))  # fmt: skip

PLACES = (Place(MAD, "mad"),)
