"""Kernel: sort MADs into transactions.

Transactions are numbered from 0 and kept in a ring. Three hash indexes chain them, newest first, and a transaction
more than `window` behind the newest is out of reach.
"""

import cython
from cython import address

from rdmascope.topics.management.tables import Effect

if not cython.compiled:
    from rdmascope.kernel.native import IntArray, IntTable, address, i64, prefetch, prefetch_onward, wrapped
    from rdmascope.topics.management.tables import MadRole, MadRow, MadTable, TransactionRow, TransactionTable

INDEXES = 3
CHAIN_WORDS = 8  # a cache line for each transaction: its three keys, and from LINKS on the next in each chain
LINKS: i64 = cython.declare(i64, 4)
LOOSE: i64 = cython.declare(i64, 0)
EXACT: i64 = cython.declare(i64, 1)
CONTENT: i64 = cython.declare(i64, 2)

OPENED: i64 = cython.declare(i64, Effect.OPENED)
ANSWERED: i64 = cython.declare(i64, Effect.ANSWERED)
ADDED: i64 = cython.declare(i64, Effect.ADDED)

# No retry timer is this short, so a repeat within it is the capture's own copy.
COPY_NS: i64 = cython.declare(i64, 1_000_000)
# Once a request is answered, a tool that reuses its ID may ask again at once.
ANSWERED_COPY_NS: i64 = cython.declare(i64, 50_000)
# The same question under a new ID is a retry if it comes after a pause that could be a timeout.
SHORTEST_TIMEOUT_NS: i64 = cython.declare(i64, 50_000_000)
LONGEST_TIMEOUT_NS: i64 = cython.declare(i64, 5_000_000_000)
MOST_ALIKE: i64 = cython.declare(i64, 64)  # transactions with one key that a search looks at
SEGMENTS_AHEAD: i64 = cython.declare(i64, 62)


def match(
    mads: MadTable,
    ends: IntArray,
    ring: TransactionTable,
    heads: IntTable,
    chains: IntTable,
    count: i64,
    window: i64,
) -> int:
    """`count` transactions exist, and the new number is returned. Chains hold a transaction's number plus 1.

    `ends` has the numbers of each MAD's requester and target.
    """
    last_slot: i64 = ring.shape[0] - 1
    row: i64
    index: i64
    with cython.nogil:
        for row in range(mads.shape[0]):
            _prefetch_chains(address(mads[min(row + 12, mads.shape[0] - 1)]), heads, last_slot)
            ahead: MadRow = address(mads[min(row + 6, mads.shape[0] - 1)])
            prefetch(address(chains[heads[ahead.exact & last_slot, EXACT] - 1 & last_slot, 0]))
            prefetch(address(chains[heads[ahead.content & last_slot, CONTENT] - 1 & last_slot, 0]))
            mad: MadRow = address(mads[row])
            mad.requester, mad.target = ends[2 * row], ends[2 * row + 1]
            oldest: i64 = max(count - window, 0)
            found: i64 = _find(mad, EXACT, mad.exact, ring, heads, chains, oldest) - 1
            if found < 0 and mad.role != MadRole.REQUEST:
                found = _find(mad, LOOSE, mad.loose, ring, heads, chains, oldest) - 1
            mad.effect = 0
            mad.transaction = found
            if found >= 0 and _joins(mad, address(ring[found & last_slot]), chains[found & last_slot, CONTENT]):
                earlier: i64 = ring[found & last_slot].earlier
                while mad.effect & ANSWERED and earlier >= oldest:
                    ring[earlier & last_slot].retry_answer_frame = mad.frame
                    earlier = ring[earlier & last_slot].earlier
                continue
            if mad.role != MadRole.REQUEST and mad.role != MadRole.RESPONSE:
                continue

            slot: i64 = count & last_slot
            prefetch_onward(address(ring[slot]))
            prefetch_onward(address(ring[slot + 1 & last_slot]))
            prefetch_onward(address(chains[slot, 0]))
            _open(mad, address(ring[slot]))
            if mad.role == MadRole.REQUEST:
                found = _find(mad, CONTENT, mad.content, ring, heads, chains, oldest) - 1
                if found >= 0 and _timed_out(address(ring[found & last_slot]), mad.time_ns):
                    ring[slot].earlier = found
            chains[slot, LOOSE], chains[slot, EXACT], chains[slot, CONTENT] = mad.loose, mad.exact, mad.content
            mad.transaction = count
            count += 1
            for index in range(3):
                chains[slot, LINKS + index] = heads[chains[slot, index] & last_slot, index]
                heads[chains[slot, index] & last_slot, index] = count
    return count


@cython.cfunc
@cython.nogil
@cython.inline
def _prefetch_chains(mad: MadRow, heads: IntTable, last_slot: i64) -> i64:
    prefetch(address(heads[mad.exact & last_slot, EXACT]))
    prefetch(address(heads[mad.loose & last_slot, LOOSE]))
    prefetch(address(heads[mad.content & last_slot, CONTENT]))
    return 0


@cython.cfunc
@cython.nogil
@cython.inline
def _find(
    mad: MadRow,
    index: i64,
    key: i64,
    ring: TransactionTable,
    heads: IntTable,
    chains: IntTable,
    oldest: i64,
) -> i64:
    """The newest open transaction with this key that suits the MAD, or else the newest with the key; plus 1."""
    last_slot: i64 = ring.shape[0] - 1
    newest: i64 = 0
    alike: i64 = 0
    at: i64 = heads[key & last_slot, index]
    while at > oldest and alike < MOST_ALIKE:
        slot: i64 = at - 1 & last_slot
        if chains[slot, index] == key:
            if index == CONTENT or _suits(mad, address(ring[slot]), chains[slot, CONTENT], not newest):
                return at
            newest = newest or at
            alike += 1
        at = chains[slot, LINKS + index]
    return newest


@cython.cfunc
@cython.nogil
def _suits(mad: MadRow, known: TransactionRow, content: i64, is_newest: cython.bint) -> cython.bint:
    if mad.role == MadRole.REQUEST:
        return not known.response_frame and content == mad.content
    if not known.response_frame:
        return True
    # A later segment or a copy must not answer an older request that has the same ID.
    return is_newest and (
        mad.segment > 1 or mad.role == MadRole.STOP or _near(mad.time_ns, known.response_ns, ANSWERED_COPY_NS)
    )


@cython.cfunc
@cython.nogil
def _near(one: i64, other: i64, within: i64) -> cython.bint:
    return -within <= wrapped(one - other) <= within


@cython.cfunc
@cython.nogil
def _timed_out(known: TransactionRow, now: i64) -> cython.bint:
    return not known.response_frame and SHORTEST_TIMEOUT_NS <= wrapped(now - known.last_try_ns) <= LONGEST_TIMEOUT_NS


@cython.cfunc
@cython.nogil
def _joins(mad: MadRow, known: TransactionRow, content: i64) -> cython.bint:
    """Adds the MAD to a transaction. False if it starts another under the same ID."""
    if mad.role == MadRole.REQUEST:
        return _asks_again(mad, known, content)
    if mad.role == MadRole.RESPONSE:
        if not known.response_frame:
            _answer(mad, known)
        elif mad.exact != known.response_key:
            return False
        elif mad.segment and known.segments:
            _add_segment(mad, known)
        else:
            return known.retries > 0 or _near(mad.time_ns, known.response_ns, COPY_NS)
    elif mad.role == MadRole.FURTHER and not known.response_frame:
        _add_segment(mad, known)
    elif mad.role == MadRole.STOP and not known.stop_frame:
        known.stop_frame, known.stop = mad.frame, mad.status
    return True


@cython.cfunc
@cython.nogil
def _asks_again(mad: MadRow, known: TransactionRow, content: i64) -> cython.bint:
    if not known.request_frame:  # a tap on each direction may put the response first
        if not _near(mad.time_ns, known.response_ns, COPY_NS):
            return False
        known.request_frame = known.last_try_frame = mad.frame
        known.request_ns = known.last_try_ns = mad.time_ns
        _name(mad, known)
        return True
    if known.response_frame:
        in_turn: cython.bint = known.request_frame < known.response_frame
        return (content == mad.content or not in_turn) and _near(mad.time_ns, known.last_try_ns, ANSWERED_COPY_NS)
    if content != mad.content:
        return False
    if not _near(mad.time_ns, known.last_try_ns, COPY_NS):
        known.retries += 1
        known.last_try_frame, known.last_try_ns = mad.frame, mad.time_ns
    return True


@cython.cfunc
@cython.nogil
def _open(mad: MadRow, new: TransactionRow) -> i64:
    new.request_frame = new.last_try_frame = mad.frame if mad.role == MadRole.REQUEST else 0
    new.request_ns = new.last_try_ns = mad.time_ns
    new.retries = new.retry_answer_frame = new.response_frame = new.response_ns = new.status = 0
    new.stop_frame = new.stop = 0
    new.earlier = -1
    _name(mad, new)
    return _answer(mad, new) if mad.role == MadRole.RESPONSE else _start_data(mad, new)


@cython.cfunc
@cython.nogil
def _name(mad: MadRow, known: TransactionRow) -> i64:
    known.attribute, known.method, known.modifier, known.id = mad.attribute, mad.method, mad.modifier, mad.id
    known.requester, known.target = mad.requester, mad.target
    mad.effect = OPENED
    return 0


@cython.cfunc
@cython.nogil
def _answer(mad: MadRow, known: TransactionRow) -> i64:
    known.response_frame, known.response_ns, known.status = mad.frame, mad.time_ns, mad.status
    known.response_key = mad.exact
    mad.effect |= ANSWERED
    return _start_data(mad, known)


@cython.cfunc
@cython.nogil
def _start_data(mad: MadRow, known: TransactionRow) -> i64:
    known.segments = known.in_order = known.beyond = known.last_segment = known.size = 0
    known.stride = mad.stride
    if mad.segment:
        return _add_segment(mad, known)
    mad.effect |= ADDED
    return 0


@cython.cfunc
@cython.nogil
def _add_segment(mad: MadRow, known: TransactionRow) -> i64:
    ahead: i64 = mad.segment - known.in_order - 1
    if ahead < 0:
        return 0
    if ahead >= SEGMENTS_AHEAD:  # the gap is too old to be filled: give it up
        skipped: i64 = ahead - SEGMENTS_AHEAD + 1
        known.beyond = known.beyond >> min(skipped, SEGMENTS_AHEAD)
        known.in_order += skipped
        ahead -= skipped
    one: i64 = 1
    if not known.beyond >> ahead & 1:
        known.beyond |= one << ahead
        known.segments += 1
        known.size += mad.size
        known.last_segment = mad.segment if mad.is_last else known.last_segment or mad.promised
        mad.effect |= ADDED
    while known.beyond & 1:
        known.beyond >>= 1
        known.in_order += 1
    return 0
