"""What stands in for each address and name. It depends on the key alone, so all files of one key agree."""

import hashlib
from enum import IntEnum
from ipaddress import ip_network

from rdmascope.layout import Kind, plain_value


class Replaced(IntEnum):
    """What a field holds."""

    MAC = 1
    IPV4 = 2
    GID = 3  # or an IPv6 address
    GUID = 4
    GID_PREFIX = 5
    SERVICE_ID = 6
    NAME = 7
    R_KEY = 8
    Q_KEY = 9
    REGION = 10  # a virtual address, with its R_Key
    LITTLE_REGION = 11


def _classes(*networks: str) -> list[tuple[int, int]]:
    """Each one's length and leading bits, the longest first."""
    found = map(ip_network, networks)
    return sorted(((n.prefixlen, int(n[0]) >> n.max_prefixlen - n.prefixlen) for n in found), reverse=True)


# An address stays in its class, as rules and people treat these differently.
_IPV4_CLASSES = _classes(
    "0.0.0.0/32", "0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "240.0.0.0/4", "255.255.255.255/32"
)
_PREFIX_CLASSES = _classes("::/64", "fc00::/7", "fe80::/10", "fe80::/64", "ff00::/8")
_MAC_FLAGS = 0x03  # group, and locally administered
_RESERVED_MACS = bytes.fromhex("0180c20000")  # pause frames and LLDP go to these
_IPOIB_SIGNATURES = (b"\x40\x1b", b"\x60\x1b")
_IPV4_IN_IPV6 = (bytes(12), bytes(10) + b"\xff\xff")  # the first is RDMA-CM's form
_NUMBERED_SERVICES = (bytes(4), b"\x10\0\0\0", b"\x01\0\0\0")  # a port or a QPN follows; others are often GUIDs


class Pseudonyms:
    """One to one. Addresses that share a prefix still do, as in Crypto-PAn, with keyed BLAKE2 in place of AES."""

    def __init__(self, key: bytes) -> None:
        self._key = hashlib.blake2b(key, digest_size=32, person=b"rdmascope").digest()
        self._known: dict[tuple[Replaced, bytes], bytes] = {}

    def of(self, kind: int, raw: bytes) -> bytes:
        """As long as `raw`, unless that is a name."""
        name = Replaced(kind), raw
        if name not in self._known:
            self._known[name] = getattr(self, f"_{name[0].name.lower()}")(raw)
        return self._known[name]

    def secret(self, purpose: str) -> int:
        """63 bits that tell nothing of the key."""
        return int.from_bytes(self._digest(b"secret", purpose.encode())[:8]) >> 1

    def mapping(self) -> list[tuple[str, str, str]]:
        """The kind, the original and the pseudonym of all that has been replaced."""
        changed = ((kind, raw, new) for (kind, raw), new in self._known.items() if raw != new)
        return sorted((kind.name.lower(), _text(kind, raw), _text(kind, new)) for kind, raw, new in changed)

    def _digest(self, domain: bytes, message: bytes) -> bytes:
        return hashlib.blake2b(message, digest_size=32, key=self._key, person=domain).digest()

    def _scrambled(self, domain: bytes, raw: bytes, kept: int = 0) -> bytes:
        """Each bit is flipped or not by all the bits before it. `kept` masks those that stay."""
        flips = 0
        for at, byte in enumerate(raw):
            tree = int.from_bytes(self._digest(domain, raw[:at]))  # a bit for each of the byte's 255 prefixes
            for known in range(8):
                flips = flips << 1 | tree >> ((256 | byte) >> 8 - known) & 1
        return (int.from_bytes(raw) ^ flips & ~kept).to_bytes(len(raw))

    def _within_class(self, domain: bytes, raw: bytes, classes: list[tuple[int, int]]) -> bytes:
        bits = 8 * len(raw)

        def class_of(address: bytes) -> tuple[int, int]:
            return next((one for one in classes if int.from_bytes(address) >> bits - one[0] == one[1]), (0, 0))

        own = class_of(raw)
        # Going on along the cycle until it is back in the class keeps the mapping one to one.
        while class_of(raw := self._scrambled(domain, raw, -1 << bits - own[0])) != own:
            pass
        return raw

    def _ipv4(self, raw: bytes) -> bytes:
        return self._within_class(b"ipv4", raw, _IPV4_CLASSES)

    def _gid_prefix(self, raw: bytes) -> bytes:
        return self._within_class(b"prefix", raw, _PREFIX_CLASSES)

    def _mac(self, raw: bytes) -> bytes:
        if raw in (bytes(6), b"\xff" * 6) or raw.startswith(_RESERVED_MACS):
            return raw
        return self._hardware(raw)

    def _hardware(self, raw: bytes) -> bytes:
        """Blind to the flags, as a link-local address holds its MAC with one of them inverted."""
        new = self._scrambled(b"mac", bytes([raw[0] & ~_MAC_FLAGS]) + raw[1:], _MAC_FLAGS << 40)
        return bytes([new[0] | raw[0] & _MAC_FLAGS]) + new[1:]

    def _guid(self, raw: bytes) -> bytes:
        if raw[3:5] == b"\xff\xfe":
            mac = self._hardware(raw[:3] + raw[5:])
            return mac[:3] + raw[3:5] + mac[3:]
        return raw if raw in (bytes(8), b"\xff" * 8) else self._scrambled(b"guid", raw)

    def _gid(self, raw: bytes) -> bytes:
        if raw[:12] in _IPV4_IN_IPV6:
            return raw[:12] + self.of(Replaced.IPV4, raw[12:])
        if raw[0] != 0xFF:
            return self._gid_prefix(raw[:8]) + self._guid(raw[8:])
        # A group keeps its scope, and on IPoIB its partition. The rest may be made from a host's address.
        kept = 6 if raw[2:4] in _IPOIB_SIGNATURES else 2
        is_broadcast = raw[kept:] == bytes(6) + b"\xff" * 4
        return raw if is_broadcast else raw[:kept] + self._scrambled(b"group", raw[kept:])

    def _service_id(self, raw: bytes) -> bytes:
        return raw if raw[:4] in _NUMBERED_SERVICES else self._guid(raw)

    def _name(self, raw: bytes) -> bytes:
        """The adapters of a host are named like "gpu1 mlx5_0", and keep a common first word."""
        if not raw:
            return raw
        host, _, adapter = raw.partition(b" ")
        name = f"node-{self._digest(b'name', host)[:6].hex()}"
        return (f"{name} {self._digest(b'name', raw)[:4].hex()}" if adapter else name).encode()


def _text(kind: Replaced, raw: bytes) -> str:
    if kind in (Replaced.GID, Replaced.NAME):
        return str(plain_value(Kind.IPV6 if kind == Replaced.GID else Kind.TEXT, raw))
    if kind in (Replaced.MAC, Replaced.IPV4):
        return str(plain_value(Kind[kind.name], int.from_bytes(raw)))
    return f"0x{raw.hex()}"
