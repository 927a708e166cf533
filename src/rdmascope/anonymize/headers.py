"""Which fields of the declared headers go into the copy. A header that is not listed here is wiped.

Of a listed one, numbers of up to 32 bits are kept, addresses and names are replaced, and the rest is wiped, bar the
exceptions below. Ethernet, IP and tunnels nest, so envelope.py walks those; rpc.py does RPC.
"""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import translate
from functools import cache
from re import Pattern, compile
from typing import NamedTuple

import numpy as np

from rdmascope.anonymize import queries, stencil
from rdmascope.anonymize.pseudonyms import Replaced
from rdmascope.anonymize.scribe import Scribe
from rdmascope.batch import Mask
from rdmascope.decode.catalog import PLACES_OF
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Found, Ints
from rdmascope.layout import Field, Header, Is, Kind


def _any_of(patterns: str) -> Pattern[str]:
    return compile("|".join(map(translate, patterns.split())))


LISTED = _any_of("""
    sll macc macc.cbfc arp ipoib lrh rwh grh opa.snc opa.snc.pbc opa.snc.rhf opa.fm opa.kdeth
    bth deth dceth rdeth xrceth feth reth atomiceth aeth ieth
    mad cm.* rmpp vendormad sa classportinfo informinfo notice notice.issuer trap smplid smpdirected
    nodedescription nodeinfo switchinfo guidinfo portinfo p_keytable sltovlmappingtable vlarbitrationtable
    linearforwardingtable randomforwardingtable multicastforwardingtable sminfo ledinfo portcounters portcounters_ext
    noderecord portinforecord sltovlmappingtablerecord switchinforecord linearforwardingtablerecord
    randomforwardingtablerecord multicastforwardingtablerecord sminforecord linkrecord guidinforecord servicerecord
    p_keytablerecord pathrecord vlarbitrationtablerecord mcmemberrecord tracerecord multipathrecord
    serviceassociationrecord informinforecord
    nvme-rdma.cm.* nvme.cmd nvme.fabrics.cmd.connect nvme.cqe rpcordma.cm smb_direct iser ib_srp
    infiniband_sdp.bsdh eoib fcoib
""")
# Small numbers that are the application's data, a secret, or a hash of either.
WIPED = _any_of("""
    servicerecord.servicedata* opa.kdeth.j_key opa.kdeth.hcrc nvme.cmd.dword1[1-5] nvme.cqe.dword?
    nvme.cmd.sgl1.key reth.r_key atomiceth.r_key iser.*_stag
""")  # a region's key is written with its address
# Wide numbers that name nobody, and parts of fields that are not kept whole.
KEPT = _any_of("""
    mad.transactionid sa.componentmask portcounters_ext.* nvme.cmd.slba nvme.cmd.nlb nvme.cmd.fua ib_srp.tag ib_srp.lun
    ib_srp.reason iser.ord arp.*.qpn ipoib.daddr.qpn
""")
REPLACED = {
    Replaced.GUID: _any_of("*guid tracerecord.nodeid tracerecord.chassisid tracerecord.e*portid"),
    Replaced.GID_PREFIX: _any_of("*.gidprefix"),
    Replaced.SERVICE_ID: _any_of("*.serviceid"),
    Replaced.Q_KEY: _any_of("*qkey *.q_key trap.key"),
    Replaced.R_KEY: _any_of("ieth.r_key"),
}
# Each virtual address, with its key.
REGIONS = {
    "reth.va": "r_key",
    "atomiceth.va": "r_key",
    "nvme.cmd.sgl1.addr": "sgl1.key",
    "iser.write_base_offset": "write_stag",
    "iser.read_base_offset": "read_stag",
}
# Undeclared bytes by which a protocol is recognised: opcodes and lengths. By the header's title.
MARKS = {
    "iSCSI Extensions for RDMA": (28, 29, 32, 33, 34, 35),
    "SCSI RDMA Protocol": (5,),
    "SRP response": range(12, 20),
}
_HEADERS = [header for header in PLACES_OF if LISTED.match(header.name)]
_BY_KIND = {Kind.MAC: Replaced.MAC, Kind.IPV4: Replaced.IPV4, Kind.IPV6: Replaced.GID, Kind.TEXT: Replaced.NAME}


class Plan(NamedTuple):
    """For those fields of a header that are present on one condition."""

    when: Is | None
    mask: bytes
    replacements: list[tuple[int, int, int]]  # the arguments of `stencil.replace`
    paths: list[Field]


def _replacement(header: Header, member: Field) -> Replaced | None:
    name = f"{header.name}.{member.name}"
    if member.part and member.kind != Kind.IPV6:
        return None
    if name in REGIONS:
        return Replaced.LITTLE_REGION if member.little else Replaced.REGION
    return _BY_KIND.get(member.kind) or next((kind for kind, names in REPLACED.items() if names.match(name)), None)


def _is_kept(header: Header, member: Field) -> bool:
    name = f"{header.name}.{member.name}"
    is_small = member.kind in (Kind.NUMBER, Kind.HEX) and member.bits <= 32 and not member.part
    return bool(KEPT.match(name)) or (is_small and not WIPED.match(name))


def _plan(header: Header, members: list[Field]) -> Plan:
    bits, replacements = 0, []
    for member in members:
        for at in member.element_bits:
            if kind := _replacement(header, member):
                key = REGIONS.get(f"{header.name}.{member.name}")
                replacements.append((int(kind), at // 8, (header[key].at if key else member.bits) // 8))
            elif _is_kept(header, member):
                bits |= member.place(-1, header.size, at)
    paths = [member for member in members if member.kind == Kind.PATH]
    return Plan(members[0].when, bits.to_bytes(header.size), replacements, paths)


@cache
def _plans(header: Header) -> list[Plan]:
    by_condition: defaultdict[Is | None, list[Field]] = defaultdict(list)
    for member in header.named.values():
        by_condition[member.when].append(member)
    plans = [_plan(header, members) for members in by_condition.values()]
    if marks := MARKS.get(header.title):
        plans.append(Plan(None, bytes(255 * (at in marks) for at in range(max(marks) + 1)), [], []))
    return [plan for plan in plans if any(plan.mask) or plan.replacements or plan.paths]


def _chosen(decoded: Decoded, header: Header) -> Iterator[tuple[Plan, Mask | None]]:
    """The plans for a header, each with the packets that it is for, or None for all."""
    if not queries.is_attribute(header):
        yield from ((plan, None) for plan in _plans(header))
        return
    unfilled = queries.unfilled(decoded)
    yield from ((plan, ~unfilled) for plan in _plans(header))
    for member in header.named.values():
        if (is_set := queries.is_set(decoded, member)) is not None:
            yield _plan(header, [member]), is_set & unfilled


def _places(decoded: Decoded, found: Found, when: Is | None, chosen: Mask | None) -> Ints:
    present = found.starts >= 0
    for condition in (decoded.meets(when) if when else None, chosen):
        present = present if condition is None else present & found.spread(condition)
    at = np.flatnonzero(present)
    places = np.zeros((len(at), 3), np.int64)
    places[:, 0], places[:, 1] = at if found.rows is None else found.rows[at], found.starts[at]
    if found.missing is not None:
        places[:, 2] = found.missing[at]
    return places


def copy_headers(scribe: Scribe, decoded: Decoded) -> None:
    limits = decoded.layers["limit"].astype(np.int64)
    placed = []
    for header, found in ((one, decoded.locate(one)) for one in _HEADERS):
        if found is None:
            continue
        for plan, chosen in _chosen(decoded, header):
            placed.append((plan, places := _places(decoded, found, plan.when, chosen)))
            stencil.keep_masked(scribe, limits, places, plan.mask)
            for path in (decoded.read(found, member) for member in plan.paths):
                assert path.lengths is not None
                rows = found.spread(np.arange(len(decoded)))
                spans = np.stack([rows, path.values - decoded.offsets[rows], path.lengths], axis=1)
                stencil.keep_spans(scribe, limits, spans[path.valid & np.isin(rows, places[:, 0])])
    # Last, so that a pseudonym wins where the lengths in a packet make two headers overlap.
    for plan, places in placed:
        for replacement in plan.replacements:
            stencil.replace(scribe, limits, places, *replacement)
