"""Whether a packet that the next tap lacks was lost, or only missed by that capture: what the hosts did next tells."""

from typing import NamedTuple

import numpy as np

from rdmascope.batch import Mask
from rdmascope.correlate.taps import Tap
from rdmascope.decode.found import Ints
from rdmascope.rows import Table
from rdmascope.wire.opcodes import OPCODES, Role, Transport

PSN_MASK = 0xFFFFFF
FIRST_NAK, SEQUENCE_NAK = 0x20, 0x60  # syndromes
RESEND_FRAMES = 1 << 23  # any further apart, and the PSN may have wrapped
STRETCH_BITS = 11  # an answer covers the PSNs before it in its own stretch of 2,048, and those of the stretch before

_RELIABLE = (Transport.RC, Transport.XRC, Transport.RD)
_ROLES = np.array([OPCODES[code].role if code in OPCODES else 0 for code in range(256)])
_RELIABLY = np.array([code in OPCODES and OPCODES[code].transport in _RELIABLE for code in range(256)])
_REQUEST = _RELIABLY & (_ROLES >= Role.SEND) & (_ROLES <= Role.ATOMIC)
_RESULT = _RELIABLY & np.isin(_ROLES, (Role.READ_RESPONSE, Role.ATOMIC_ACK))
_ANSWER = _RESULT | _RELIABLY & (_ROLES == Role.ACK)
_KINDS = _REQUEST + 2 * _RESULT  # of what is sent again if it is lost; 0 for the rest


class Evidence(NamedTuple):
    lost: Mask  # a NAK named it, or its sender went back to this very packet
    arrived: Mask  # it was sent only once, and the other host went on past it
    repeated: Mask  # it was sent more than once


class _Sightings:
    """Where some names occur, around the frame at which each was asked about."""

    def __init__(self, names: Ints, frames: Ints) -> None:
        self._names, self._asked, self._frames = np.unique(names), names, frames
        self._found = [np.empty((2, 0), np.int64)]
        self._sieve = np.zeros(1 << 20, np.bool_)
        self._sieve[self._names >> 2 & 0xFFFFF] = True

    def look(self, names: Ints, frames: Ints) -> None:
        near = np.flatnonzero(self._sieve[names >> 2 & 0xFFFFF])
        places = self._names[:-1].searchsorted(names[near])
        hit = self._names[places] == names[near]
        self._found.append(np.stack([places[hit], frames[near[hit]]]))

    def distances(self) -> tuple[Ints, Ints]:
        """In frames, to the sighting before and the one after; at most RESEND_FRAMES."""
        places, frames = np.concatenate(self._found, axis=1)
        seen = np.sort(np.concatenate([places << 38 | frames, [-RESEND_FRAMES, 2**62]]))
        asked = self._names.searchsorted(self._asked) << 38 | self._frames
        before, after = seen[seen.searchsorted(asked) - 1], seen[seen.searchsorted(asked, "right")]
        return np.minimum(asked - before, RESEND_FRAMES), np.minimum(after - asked, RESEND_FRAMES)


def _names(owners: Ints, psns: Ints, kinds: Ints | int) -> Ints:
    return (owners.astype(np.int64) << 24 | psns & PSN_MASK) << 2 | kinds


def weigh(missing: Table, upstream: Tap, routes: Ints) -> Evidence:
    """`missing` are rows of `upstream`, which is read once more."""
    if not len(missing):
        return Evidence(*np.zeros((3, 0), np.bool_))
    flows, psns, frames, kinds = missing["flow"], missing["psn"], missing["frame"], _KINDS[missing["opcode"]]
    back = routes[flows] ^ 1
    own, previous = (_Sightings(_names(flows, psns - step, kinds), frames) for step in (0, 1))
    results, naks = (_Sightings(_names(back, psns, kind), frames) for kind in (2, 0))
    stretch = (psns & PSN_MASK) >> STRETCH_BITS
    wanted = np.stack([_names(back, stretch + step & PSN_MASK >> STRETCH_BITS, kinds) for step in (0, 1)])
    stretches = np.unique(wanted)
    furthest = np.full(len(stretches), -1)
    for rows in upstream.blocks():
        opcodes, seen, route = rows["opcode"], rows["frame"], routes[rows["flow"]]
        kind = _KINDS[opcodes]
        names = _names(rows["flow"], rows["psn"], kind)
        own.look(names, seen)
        previous.look(names, seen)
        results.look(_names(route, rows["psn"], kind), seen)
        nak = np.flatnonzero(rows["syndrome"] == SEQUENCE_NAK)
        naks.look(_names(route[nak], rows["psn"][nak], 0), seen[nak])
        # An answer vouches for requests, and a later request for results.
        vouches = np.flatnonzero(_ANSWER[opcodes] | _REQUEST[opcodes])
        asks = kind[vouches] == 1
        passed = rows["psn"][vouches] - ((rows["syndrome"][vouches] >= FIRST_NAK) | asks) & PSN_MASK
        names = _names(route[vouches], passed >> STRETCH_BITS, 2 * asks + _ANSWER[opcodes[vouches]])
        places = stretches[:-1].searchsorted(names)
        hit = stretches[places] == names
        np.maximum.at(furthest, places[hit], passed[hit].astype(np.int64))
    since, until = own.distances()
    resent, reliable = until < RESEND_FRAMES, kinds > 0
    in_own, in_next = furthest[stretches.searchsorted(wanted)]
    repeated = reliable & (resent | (since < RESEND_FRAMES))
    answered = (kinds == 1) & (results.distances()[1] < until)
    naked = (kinds == 1) & (naks.distances()[1] < until)
    return Evidence(
        lost=naked | reliable & resent & (previous.distances()[1] >= until) & ~answered,
        arrived=reliable & ~repeated & ((in_own >= psns & PSN_MASK) | (in_next >= 0)),
        repeated=repeated,
    )
