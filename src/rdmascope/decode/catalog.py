"""Every field by its full name, and what a name that a user types means."""

from collections import defaultdict
from dataclasses import replace

from rdmascope.classes import dataclass
from rdmascope.decode.labels import INFINIBAND_ONLY
from rdmascope.errors import RdmascopeError
from rdmascope.kernel.rows import LAYERS
from rdmascope.layout import Field, Header, Kind, Place, names_of
from rdmascope.wire import iwarp
from rdmascope.wire.fabric import Check, Fabric, Status
from rdmascope.wire.mad.administration import RECORD_SLOT
from rdmascope.wire.opcodes import Transport
from rdmascope.wire.places import PLACES
from rdmascope.wire.upper.services import Service


@dataclass(slots=True, eq=False)
class Entry:
    """One name. It reads from every source that a packet has; an entry without sources is computed (computed.py)."""

    name: str
    field: Field
    sources: list[tuple[Header, Field]]
    omni_path_only: bool = False

    @property
    def kind(self) -> Kind:
        return self.field.kind

    @property
    def bits(self) -> int:
        members = [member for _, member in self.sources] or [self.field]
        return max(member.bits + (member.high.bits if member.high else 0) for member in members)

    @property
    def gathers(self) -> bool:
        """Whether it joins several fields of one header, as ip.addr does, and so has several values a packet."""
        return len({header for header, _ in self.sources}) < len(self.sources)

    @property
    def repeats(self) -> bool:
        """Whether any packet may give it more than one value."""
        if self.name == "iwarp_mpa.crc.status":
            return True
        return self.gathers or any(member.count > 1 or _repeats(header) for header, member in self.sources)

    @property
    def value_names(self) -> list[tuple[int, str]]:
        members = [member for _, member in self.sources] or [self.field]
        return list(dict.fromkeys(pair for member in members for pair in (member.names or {}).items()))


def _computed(name: str, bits: int, doc: str, kind: Kind = Kind.NUMBER, names: dict[int, str] | None = None) -> Entry:
    return Entry(name, Field(name, 0, bits, doc, kind, names=names), [])


_COMPUTED = (
    _computed("frame", 0, "The captured bytes", Kind.BYTES),
    _computed("frame.number", 64, "Position in the capture, from 1"),
    _computed("frame.time_epoch", 64, "Time of capture, in seconds since 1970", Kind.TIME),
    _computed("frame.time_relative", 64, "Seconds since the first packet", Kind.TIME),
    _computed("frame.len", 32, "Length on the wire"),
    _computed("frame.cap_len", 32, "Bytes captured"),
    _computed("frame.interface_id", 32, "Capture interface, or ERF port"),
    _computed("frame.link_type", 32, "pcap link type; 247 for InfiniBand, and 65536 + the type for other ERF records"),
    _computed("frame.ethertype", 16, "EtherType after any VLAN tags, on any link type", Kind.HEX),
    _computed("frame.vlan_tags", 16, "Number of 802.1Q tags"),
    _computed("rdma", 8, "Present in every InfiniBand, RoCE, iWARP and Omni-Path packet", names=names_of(Fabric)),
    _computed("rdma.fabric", 8, "What carries the packet", names=names_of(Fabric)),
    _computed("rdma.status", 8, "Whether the packet is whole", names=names_of(Status)),
    _computed("rdma.transport", 8, "The transport service, which tells DC from RD", names=names_of(Transport)),
    _computed("rdma.payload_len", 32, "Payload bytes by the length fields, without headers, padding or CRCs"),
    _computed("rdma.protocol", 8, "The upper protocol of the packet's connection", names=names_of(Service)),
    _computed("rpcordma.reads_count", 32, "Entries in the read list"),
    _computed("rpcordma.writes_count", 32, "Chunks in the write list"),
    _computed("rpcordma.reply_count", 32, "1 if there is a reply chunk"),
    _computed("payload", 0, "The captured part of the payload, without padding", Kind.BYTES),
    _computed("invariant.crc.status", 8, "Whether the ICRC is right", names=names_of(Check)),
    _computed("iwarp_mpa.crc.status", 8, "Whether an FPDU's CRC is right", names=names_of(Check)),
    _computed("variant.crc.status", 8, "Whether the VCRC is right", names=names_of(Check)),
)

_REPEATED_ANCHORS = (RECORD_SLOT, iwarp.FPDU_AT, iwarp.CRC_AT)
PLACES_OF: dict[Header, list[Place]] = defaultdict(list)
for _place in PLACES:
    PLACES_OF[_place.header].append(_place)


def _repeats(header: Header) -> bool:
    return any(
        place.repeat
        or place.parent in _REPEATED_ANCHORS
        or (isinstance(place.parent, Header) and _repeats(place.parent))
        for place in PLACES_OF[header]
    )


def upper_anchors(entry: Entry) -> set[str]:
    """The anchors that only labels give (labels.py) and that an entry reads from."""
    if not entry.sources:
        return {entry.name} if entry.field.name.startswith(("rdma.protocol", "rpcordma.")) else set()
    anchors = set().union(*(_anchors(header) for header, _ in entry.sources))
    return anchors - {"frame", *(LAYERS.names or ()), *iwarp.ANCHORS}


def needs_streams(entry: Entry) -> bool:
    """Whether its values depend on which TCP is iWARP."""
    return entry.name.startswith(("iwarp_", "rdma")) or not upper_anchors(entry) <= INFINIBAND_ONLY


def _anchors(header: Header | str) -> set[str]:
    if isinstance(header, str):
        return {header}
    return set().union(*(_anchors(place.parent) for place in PLACES_OF[header]))


def _declared() -> dict[str, Entry]:
    entries = {entry.name: entry for entry in _COMPUTED}
    aliased = []
    for header in PLACES_OF:
        for member in header.named.values():
            name = f"{header.name}.{member.name}"
            entries.setdefault(name, Entry(name, member, [])).sources.append((header, member))
            aliased += [(alias, header, member) for alias in member.aliases]
            if header.alias:
                aliased.append((f"{header.alias}.{member.name}", header, member))
    for alias, header, member in aliased:
        entries.setdefault(alias, Entry(alias, member, [])).sources.append((header, member))
    taken = set(entries)
    for header in PLACES_OF:
        whole = Field("", 0, header.size * 8, header.title, Kind.BYTES)
        for name in (header.name, header.alias):
            if name and name not in taken:
                entries.setdefault(name, Entry(name, whole, [])).sources.append((header, whole))
    return entries


FIELDS = _declared()
_WHOLE_FAMILIES = {
    "infiniband": "rdma",
    "iwarp_ddp_rdmap": "iwarp_ddp",
    "nvme": "nvme.cid",
    "infiniband_sdp": "infiniband_sdp.bsdh",
}


def find(name: str) -> Entry | None:
    name = name.lower()
    name = _WHOLE_FAMILIES.get(name, name).removeprefix("infiniband.")
    if name in FIELDS:
        return FIELDS[name]
    general = "rdma" if name == "opa" else name.removeprefix("opa.")
    return replace(FIELDS[general], name=name, omni_path_only=True) if general in FIELDS else None


def unknown(name: str) -> str:
    """The message for a name that `find` does not know."""
    import difflib

    bare = name.lower().removeprefix("infiniband.")[:80]
    nearest = [known for known in FIELDS if known.endswith(f".{bare}")] + difflib.get_close_matches(bare, FIELDS, 3)
    hint = f"the nearest are {', '.join(list(dict.fromkeys(nearest))[:4])}" if nearest else "see `rdmascope fields`"
    return f"no field is named {name[:80]!r}; {hint}"


def resolve(name: str) -> Entry:
    if entry := find(name):
        return entry
    raise RdmascopeError(unknown(name))
