"""Tells a file's format from its first bytes, never from its name."""

from rdmascope.formats import erf, pcap, pcapng
from rdmascope.formats.framer import Framer


def by_magic(head: bytes) -> Framer | None:
    """Needs only four bytes, so that a live pipe starts at once."""
    if head[:4] in pcap.MAGICS:
        return pcap.PcapFramer()
    return pcapng.PcapngFramer() if head[:4] == pcapng.MAGIC else None


def by_content(head: bytes) -> Framer | None:
    return erf.ErfFramer() if erf.looks_like_erf(head) else None
