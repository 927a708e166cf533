"""Whether a packet that the next tap lacks was lost, or only missed by that capture: what the hosts did next tells."""

from typing import NamedTuple

import numpy as np

from rdmascope.batch import Mask
from rdmascope.correlate.matching import NEVER
from rdmascope.correlate.taps import SpooledCapture
from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table
from rdmascope.wire.opcodes import OPCODES, Role, Transport

PSN_MASK = 0xFFFFFF
FIRST_NAK, SEQUENCE_NAK = 0x20, 0x60  # syndromes
ANSWERS_TRIED = 8  # from each end of the time between two copies
MAD_RETRIES = 3  # each takes a PSN; any further, and the hash of another MAD may be the same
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
    arrived: Mask  # it is the last copy, the next tap saw none, and the other host went on past it
    repeated: Mask  # it was sent more than once
    first: Mask  # no copy of it came before
    resent_frame: Ints  # of its next copy, or 0
    resent_ns: Ints  # NEVER without one
    nak_frame: Ints  # of a NAK that named it before that, or 0

    def take(self, chosen: Mask | slice) -> "LossVerdicts":
        return LossVerdicts._make(column[chosen] for column in self)


class _Sightings:
    """Where some names occur, around the frame at which each was asked about."""

    def __init__(self, names: Ints, frames: Ints) -> None:
        self._names, self._asked, self._frames = np.unique(names), names, frames
        self._found = [np.empty((3, 0), np.int64)]

    def look(self, names: Ints, rows: Table) -> None:
        places = self._names[:-1].searchsorted(names)
        hit = self._names[places] == names
        self._found.append(np.stack([places[hit], rows["frame"][hit], rows["time"][hit]]))

    def around(self) -> tuple[Ints, Ints, Ints]:
        """The frames to the sighting before and to the one after, at most RESEND_FRAMES; and the latter's time."""
        places, frames, times = np.concatenate(self._found, axis=1)
        seen = np.concatenate([places << 38 | frames, [-RESEND_FRAMES, NEVER]])
        order = np.argsort(seen)
        seen, asked = seen[order], self._names.searchsorted(self._asked) << 38 | self._frames
        before, after = seen.searchsorted(asked) - 1, seen.searchsorted(asked, "right")
        since, until = np.minimum(asked - seen[before], RESEND_FRAMES), np.minimum(seen[after] - asked, RESEND_FRAMES)
        return since, until, np.where(until < RESEND_FRAMES, np.pad(times, (0, 2))[order[after]], NEVER)

    def all_were_asked(self) -> Mask:
        """Whether each name occurs only where it was asked about."""
        asked, seen = self._names.searchsorted(self._asked), np.concatenate(self._found, axis=1)[0]
        only: Mask = (np.bincount(asked) == np.bincount(seen, minlength=len(self._names)))[asked]
        return only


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
        no, none = np.zeros(0, np.bool_), np.zeros(0, np.int64)
        return LossVerdicts(no, no, no, no, none, none, none)
    flows, psns, frames, kinds = missing["flow"], missing["psn"], missing["frame"], _KINDS[missing["opcode"]]
    back = routes[flows] ^ 1
    own, previous = (_Sightings(_names(flows, psns - step, kinds), frames) for step in (0, 1))
    results, naks = (_Sightings(_names(back, psns, kind), frames) for kind in (2, 0))
    sieve = np.zeros(SIEVE, np.bool_)  # spares a closer look at nearly all other PSNs
    sieve[psns & SIEVE - 1] = sieve[psns - 1 & SIEVE - 1] = True
    for rows in upstream.blocks():
        rows = rows.take(np.flatnonzero(sieve[rows["psn"] & SIEVE - 1]))
        kind, route = _KINDS[rows["opcode"]], routes[rows["flow"]]
        names = _names(rows["flow"], rows["psn"], kind)
        own.look(names, rows)
        previous.look(names, rows)
        results.look(_names(route, rows["psn"], kind), rows)
        nak = np.flatnonzero((rows["syndrome"] == SEQUENCE_NAK) & _ANSWER[rows["opcode"]])
        naks.look(_names(route[nak], rows["psn"][nak], 0), rows[nak])
    since, until, resent_ns = own.around()
    resent, reliable, to_nak = until < RESEND_FRAMES, kinds > 0, naks.around()[1]
    repeated = reliable & (resent | (since < RESEND_FRAMES))
    answered = (kinds == 1) & (results.around()[1] < until)
    naked = (kinds == 1) & (to_nak < until)
    arrived = reliable & (~repeated | ~resent & own.all_were_asked())
    if arrived.any():
        arrived[arrived] = _overtaken(missing[arrived], upstream, routes)
    return LossVerdicts(
        lost=naked | reliable & resent & (previous.around()[1] >= until) & ~answered,
        arrived=arrived,
        repeated=repeated,
        first=since == RESEND_FRAMES,
        resent_frame=(frames + until) * (reliable & resent),
        resent_ns=resent_ns,
        nak_frame=(frames + to_nak) * naked,
    )


def answered_in_vain(missing: Table, verdicts: LossVerdicts, answers: Table, times: Ints, routes: Ints) -> Mask:
    """Which requests did arrive, and were sent again only because the answer to them was lost.

    `answers` are the rows that only the next tap has, and `times` are theirs on the upstream clock.
    """
    found = np.zeros(len(missing), np.bool_)
    asked = _REQUEST[missing["opcode"]] & verdicts.first & (verdicts.resent_frame > 0) & (verdicts.nak_frame == 0)
    chosen = np.flatnonzero(_ANSWER[answers["opcode"]])
    answers, times = answers[chosen], times[chosen]
    passed = answers["psn"].astype(np.int64) - (answers["syndrome"] >= FIRST_NAK)
    for route in np.intersect1d(routes[missing["flow"][asked]], routes[answers["flow"]] ^ 1).tolist():
        own = np.flatnonzero(asked & (routes[missing["flow"]] == route))
        back = np.flatnonzero(routes[answers["flow"]] == route ^ 1)
        back = back[np.argsort(times[back])]
        start, end = times[back].searchsorted([missing["time"][own], verdicts.resent_ns[own]])
        for step in range(ANSWERS_TRIED):
            at = back[np.minimum(start + step, len(back) - 1)], back[np.maximum(end - 1 - step, 0)]
            covers = np.array([passed[one] - missing["psn"][own] & PSN_MASK < 1 << STRETCH_BITS for one in at])
            found[own] |= covers.any(axis=0) & (start + step < end)
    return found


def lost_at_the_opening(early: Table, verdicts: LossVerdicts, first_shared: Ints, routes: Ints) -> Mask:
    """Of packets from before the next tap's first one, those that were lost while it was probably capturing.

    A capture that holds nothing but this traffic cannot show when it began. But if it saw the first reaction to a
    loss, then neither that packet nor those behind it had reached the receiver, which would have reacted sooner.
    """
    route, naked = routes[early["flow"]], verdicts.nak_frame > 0
    witnessed = np.where(naked, verdicts.nak_frame, verdicts.resent_frame) >= first_shared[route ^ naked]
    opening = np.full(len(routes), NEVER)
    np.minimum.at(opening, early["flow"][verdicts.lost & witnessed], early["frame"][verdicts.lost & witnessed])
    # After a NAK that the next tap did not see, the sender goes back whatever became of the rest.
    opening[early["flow"][naked & (verdicts.resent_frame >= first_shared[route]) & ~witnessed]] = NEVER
    lost: Mask = (early["frame"] >= opening[early["flow"]]) & (verdicts.resent_frame >= first_shared[route])
    return lost


def retried_at_the_opening(early: Table, upstream: SpooledCapture, first_shared: Ints, routes: Ints) -> Mask:
    """The same for MADs: those whose retry is the first packet that both taps saw on their route."""
    retried = np.zeros(len(early), np.bool_)
    mads = np.flatnonzero((early["syndrome"] > 0) & (early["length"] < 0) & ~_ANSWER[early["opcode"]])
    frames = first_shared[routes[early["flow"][mads]]]
    for rows in upstream.blocks() if len(mads) else ():
        if len(rows):
            rows = rows[rows["frame"][:-1].searchsorted(frames)]
            same = (rows["flow"] == early["flow"][mads]) & (rows["syndrome"] == early["syndrome"][mads])
            near = rows["psn"] - early["psn"][mads] & PSN_MASK <= MAD_RETRIES
            retried[mads] |= (rows["frame"] == frames) & same & near
    return retried
