"""Whether a packet that the next tap lacks was lost, or only missed by that capture: what the hosts did next tells."""

from typing import NamedTuple

import numpy as np

from rdmascope.batch import Mask
from rdmascope.correlate.taps import SpooledCapture
from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table
from rdmascope.wire.opcodes import OPCODES, Role, Transport

PSN_MASK = 0xFFFFFF
FIRST_NAK, SEQUENCE_NAK = 0x20, 0x60  # syndromes
SIEVE = 1 << 20
RESEND_FRAMES = 1 << 23  # any further apart, and the PSN may have wrapped
STRETCH_BITS = 11  # an answer covers the PSNs before it in its own stretch of 2,048, and those of the stretch before

_RELIABLE = (Transport.RC, Transport.XRC, Transport.RD)
_ROLES = np.array([OPCODES[code].role if code in OPCODES else 0 for code in range(256)])
_RELIABLY = np.array([code in OPCODES and OPCODES[code].transport in _RELIABLE for code in range(256)])
_REQUEST = _RELIABLY & (_ROLES >= Role.SEND) & (_ROLES <= Role.ATOMIC)
_RESULT = _RELIABLY & np.isin(_ROLES, (Role.READ_RESPONSE, Role.ATOMIC_ACK))
_ANSWER = _RESULT | _RELIABLY & (_ROLES == Role.ACK)
_KINDS = _REQUEST + 2 * _RESULT  # of what is sent again if it is lost; 0 for the rest


class LossVerdicts(NamedTuple):
    lost: Mask  # a NAK named it, or its sender went back to this very packet
    arrived: Mask  # it was sent only once, and the other host went on past it
    repeated: Mask  # it was sent more than once


class _Sightings:
    """Where some names occur, around the frame at which each was asked about."""

    def __init__(self, names: Ints, frames: Ints) -> None:
        self._names, self._asked, self._frames = np.unique(names), names, frames
        self._found = [np.empty((2, 0), np.int64)]

    def look(self, names: Ints, frames: Ints) -> None:
        places = self._names[:-1].searchsorted(names)
        hit = self._names[places] == names
        self._found.append(np.stack([places[hit], frames[hit]]))

    def distances(self) -> tuple[Ints, Ints]:
        """In frames, to the sighting before and the one after; at most RESEND_FRAMES."""
        places, frames = np.concatenate(self._found, axis=1)
        seen = np.sort(np.concatenate([places << 38 | frames, [-RESEND_FRAMES, 2**62]]))
        asked = self._names.searchsorted(self._asked) << 38 | self._frames
        before, after = seen[seen.searchsorted(asked) - 1], seen[seen.searchsorted(asked, "right")]
        return np.minimum(asked - before, RESEND_FRAMES), np.minimum(after - asked, RESEND_FRAMES)


def _names(owners: Ints, psns: Ints, kinds: Ints | int) -> Ints:
    return (owners.astype(np.int64) << 24 | psns & PSN_MASK) << 2 | kinds


def _overtaken(missing: Table, upstream: SpooledCapture, routes: Ints) -> Mask:
    """Whether the other host went on past each. An answer vouches for requests, and a later request for results."""
    psns, back, kinds = missing["psn"] & PSN_MASK, routes[missing["flow"]] ^ 1, _KINDS[missing["opcode"]]
    stretch = psns >> STRETCH_BITS
    wanted = np.stack([_names(back, stretch + step & PSN_MASK >> STRETCH_BITS, kinds) for step in (0, 1)])
    stretches = np.unique(wanted)
    furthest = np.full(len(stretches), -1)
    for rows in upstream.blocks():
        asks, answers = _REQUEST[rows["opcode"]], _ANSWER[rows["opcode"]]
        passed = rows["psn"].astype(np.int64) - ((rows["syndrome"] >= FIRST_NAK) | asks) & PSN_MASK
        names = _names(routes[rows["flow"]], passed >> STRETCH_BITS, 2 * asks + answers)
        places = stretches[:-1].searchsorted(names)
        hit = stretches[places] == names
        np.maximum.at(furthest, places[hit], passed[hit])
    in_own, in_next = furthest[stretches.searchsorted(wanted)]
    overtaken: Mask = (in_own >= psns) | (in_next >= 0)
    return overtaken


def weigh(missing: Table, upstream: SpooledCapture, routes: Ints) -> LossVerdicts:
    """`missing` are rows of `upstream`, which is read again."""
    if not len(missing):
        return LossVerdicts(*np.zeros((3, 0), np.bool_))
    flows, psns, frames, kinds = missing["flow"], missing["psn"], missing["frame"], _KINDS[missing["opcode"]]
    back = routes[flows] ^ 1
    own, previous = (_Sightings(_names(flows, psns - step, kinds), frames) for step in (0, 1))
    results, naks = (_Sightings(_names(back, psns, kind), frames) for kind in (2, 0))
    sieve = np.zeros(SIEVE, np.bool_)  # spares a closer look at nearly all other PSNs
    sieve[psns & SIEVE - 1] = sieve[psns - 1 & SIEVE - 1] = True
    for rows in upstream.blocks():
        rows = rows.take(np.flatnonzero(sieve[rows["psn"] & SIEVE - 1]))
        kind, seen, route = _KINDS[rows["opcode"]], rows["frame"], routes[rows["flow"]]
        names = _names(rows["flow"], rows["psn"], kind)
        own.look(names, seen)
        previous.look(names, seen)
        results.look(_names(route, rows["psn"], kind), seen)
        nak = np.flatnonzero(rows["syndrome"] == SEQUENCE_NAK)
        naks.look(_names(route[nak], rows["psn"][nak], 0), seen[nak])
    since, until = own.distances()
    resent, reliable = until < RESEND_FRAMES, kinds > 0
    repeated = reliable & (resent | (since < RESEND_FRAMES))
    answered = (kinds == 1) & (results.distances()[1] < until)
    naked = (kinds == 1) & (naks.distances()[1] < until)
    arrived = reliable & ~repeated
    if arrived.any():
        arrived[arrived] = _overtaken(missing[arrived], upstream, routes)
    return LossVerdicts(
        lost=naked | reliable & resent & (previous.distances()[1] >= until) & ~answered,
        arrived=arrived,
        repeated=repeated,
    )
