"""Tells a file's format from its first bytes, never from its name."""

import codecs
import re

from rdmascope.formats import erf, pcap, pcapng
from rdmascope.formats.framer import Framer

TEXT_SNIFF_BYTES = 64
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def by_magic(head: bytes) -> Framer | None:
    """Needs only four bytes, so that a live pipe starts at once."""
    if head[:4] in pcap.MAGICS:
        return pcap.PcapFramer()
    return pcapng.PcapngFramer() if head[:4] == pcapng.MAGIC else None


def by_content(head: bytes) -> Framer | None:
    return erf.ErfFramer() if erf.looks_like_erf(head) else None


def text_encoding(head: bytes) -> str | None:
    """None if the bytes are not text. Without a byte-order mark, UTF-16 shows by the zero in every other byte."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:
        encoding = "utf-16-be" if head[:1] == b"\0" else "utf-16-le" if head[1:2] == b"\0" else "utf-8"
    sample = head[:TEXT_SNIFF_BYTES].decode(encoding, "replace")
    is_text = not _CONTROL.search(sample) and (encoding in ("utf-8", "utf-16", "utf-32") or sample[:4].isascii())
    return encoding if is_text else None


def user_text(raw: bytes) -> str:
    """A small file that a person wrote, such as rules or a map of QPs."""
    return raw.decode(text_encoding(raw) or "utf-8", "replace").removeprefix("\ufeff")
