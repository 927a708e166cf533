"""An RDMA port, through a verbs sniffer flow that copies both directions into one receive queue."""

import ctypes
import errno
import mmap
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import byref
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope import units
from rdmascope.batch import LinkType
from rdmascope.capture import completions, host
from rdmascope.capture import libibverbs as verbs
from rdmascope.capture.device import Device, Packets, Tuning, readable
from rdmascope.decode.compact import copied
from rdmascope.errors import CaptureError
from rdmascope.kernel.rows import FRAME

SLOT_BYTES = {LinkType.INFINIBAND: 8192, LinkType.ETHERNET: 10_240}
JUMBO_SLOT_BYTES = 16_384
SLOTS_A_BATCH = 1024
SYNCHRONISED_NS = 100_000_000  # an adapter's clock that is this close to the host's is taken as it is
QKEY = 0x12345  # any will do: a sniffer flow does not check it

_FINDING_PORT, _REGISTERING = "finding the port", "registering memory"
_MAKING_QUEUES, _ATTACHING = "making the queues", "attaching the sniffer"
_NO_SNIFFER = (
    "its driver offers no sniffer; mlx4, mlx5 and recent bnxt_re do. ConnectX-3 needs "
    "`options mlx4_core log_num_mgm_entry_size=-1` in /etc/modprobe.d. Otherwise capture from a switch's mirror port"
)


class _Refused(Exception):
    def __init__(self, step: str, code: int) -> None:
        super().__init__(f"{step} failed: {os.strerror(code)}")
        self.step, self.code = step, code


def _check(step: str, result: int) -> None:
    """For the calls that return 0, an error number, or a negative number."""
    if result:
        raise _Refused(step, result if result > 0 else errno.EIO)


def _stamping_queue(context: int, slots: int, channel: int) -> int | None:
    """None unless the adapter has a clock, as mlx5 does."""
    flags = verbs.IBV_WC_EX_WITH_BYTE_LEN | verbs.IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK
    wanted, extended = verbs.ibv_cq_init_attr_ex(cqe=slots, channel=channel, wc_flags=flags), verbs.flow_calls(context)
    return extended.create_cq_ex(context, byref(wanted)) if extended and extended.create_cq_ex else None


class Sniffer(Device):
    def __init__(self, device: str, port: int, tuning: Tuning) -> None:
        super().__init__(f"{device}:{port}", None)
        self._port, self._snaplen = port, tuning.snaplen
        self._library = verbs.load()
        self._flow = ExitStack()
        self._waiting = 0  # completions that were polled, and whose slots are not yet posted again
        self._armed = self._empty = False
        self._times_empty = self._failures = self._restarts = 0
        self._has_clock = False  # the adapter stamps the packets
        self._clock_offset_ns: int | None = None
        self._out_of_buffer = partial(host.out_of_buffer, device, port)
        self._out_of_buffer_before = self._out_of_buffer()
        try:
            self._open(device, tuning)
        except _Refused as error:
            self.close()
            raise CaptureError(f"cannot capture on {self.name}: {self._advice(error)}") from None

    def dropped(self) -> int | None:
        """The counter covers every queue of the port, so it is ours only if our ring has run empty."""
        if self._out_of_buffer_before is None:
            return None
        now = self._out_of_buffer() if self._times_empty else None
        return self._failures + (0 if now is None else (now - self._out_of_buffer_before) % 2**32)

    def remarks(self) -> list[str]:
        counts = (
            (
                self._times_empty,
                "time",
                "the receive ring ran empty {}; packets that came then are lost. Raise -B (ibdump's -b)",
            ),
            (self._failures, "receive", "{} failed, each losing a packet"),
            (self._restarts, "time", "the receive queue broke and was restarted {}, losing packets"),
        )
        return [text.format(units.counted(count, noun)) for count, noun, text in counts if count]

    def _open(self, device: str, tuning: Tuning) -> None:
        """Each resource is released before those made earlier: the adapter must stop writing before memory goes."""
        library = self._library
        with verbs.devices(library) as devices:
            context = self._made("opening it", library.ibv_open_device(devices.get(device)), library.ibv_close_device)
        self._calls = verbs.ibv_context.from_address(context).ops
        attributes = verbs.ibv_port_attr()
        _check(_FINDING_PORT, library.ibv_query_port(context, self._port, byref(attributes)))
        ethernet = attributes.link_layer == verbs.IBV_LINK_LAYER_ETHERNET
        self.link = LinkType.ETHERNET if ethernet else LinkType.INFINIBAND
        self._slot_bytes = JUMBO_SLOT_BYTES if tuning.jumbo else SLOT_BYTES[self.link]
        self._slots = slots = tuning.slots or max(1, tuning.buffer_bytes // self._slot_bytes)

        domain = self._made("making a protection domain", library.ibv_alloc_pd(context), library.ibv_dealloc_pd)
        self._register(domain)
        channel = library.ibv_create_comp_channel(context)
        self._channel = self._made("making a channel", channel, library.ibv_destroy_comp_channel)
        queue = _stamping_queue(context, slots, channel)
        self._has_clock = bool(queue)
        queue = queue or library.ibv_create_cq(context, slots, None, channel, 0)
        self._queue = self._made(_MAKING_QUEUES, queue, library.ibv_destroy_cq)
        shape = verbs.ibv_qp_init_attr(send_cq=queue, recv_cq=queue, cap=verbs.ibv_qp_cap(1, slots, 1, 1))
        shape.qp_type = verbs.IBV_QPT_RAW_PACKET if ethernet else verbs.IBV_QPT_UD
        self._qp = self._made(_MAKING_QUEUES, library.ibv_create_qp(domain, byref(shape)), library.ibv_destroy_qp)
        self._start_queue_pair()

        if not (flows := verbs.flow_calls(context)):
            raise _Refused(_ATTACHING, errno.EOPNOTSUPP)
        rule = verbs.ibv_flow_attr(type=verbs.IBV_FLOW_ATTR_SNIFFER, port=self._port)
        rule.size = ctypes.sizeof(rule)
        flow = self._made(_ATTACHING, flows.ibv_create_flow(self._qp, byref(rule)))
        self._resources.enter_context(self._flow).callback(flows.ibv_destroy_flow, flow)

    def _register(self, domain: int) -> None:
        """The slots, with a work request for each."""
        slots = self._slots
        try:
            self._memory = np.frombuffer(mmap.mmap(-1, slots * self._slot_bytes, mmap.MAP_PRIVATE), np.uint8)
        except OSError:
            raise _Refused(_REGISTERING, errno.ENOMEM) from None
        start = self._memory.ctypes.data
        region = self._library.ibv_reg_mr(domain, start, len(self._memory), verbs.IBV_ACCESS_LOCAL_WRITE)
        self._made(_REGISTERING, region, self._library.ibv_dereg_mr)
        self._pieces, self._requests = np.zeros(slots, verbs.ibv_sge), np.zeros(slots, verbs.ibv_recv_wr)
        self._completions, self._times = np.zeros(slots, verbs.ibv_wc), np.zeros(slots, np.int64)
        self._polled = np.zeros((slots, 4), np.int64)
        every = np.arange(slots)
        self._pieces["addr"] = start + every * self._slot_bytes
        self._pieces["length"], self._pieces["lkey"] = self._slot_bytes, verbs.ibv_mr.from_address(region).lkey
        self._requests["wr_id"], self._requests["num_sge"] = every, 1
        self._requests["sg_list"] = self._pieces.ctypes.data + every * self._pieces.itemsize

    def _start_queue_pair(self) -> None:
        mask = verbs.IBV_QP_PORT
        if self.link == LinkType.INFINIBAND:
            mask |= verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_QKEY
        self._move(verbs.IBV_QPS_INIT, mask)
        self._post(np.arange(self._slots))
        self._move(verbs.IBV_QPS_RTR)

    def _move(self, state: int, mask: int = 0) -> None:
        attributes = verbs.ibv_qp_attr(qp_state=state, qkey=QKEY, port_num=self._port)
        result = self._library.ibv_modify_qp(self._qp, byref(attributes), verbs.IBV_QP_STATE | mask)
        _check("starting the queue pair", result)

    def _post(self, slots: NDArray[np.int64]) -> None:
        """As one linked list, in one call."""
        addresses = self._requests.ctypes.data + slots * self._requests.itemsize
        links = self._requests["next"]
        links[slots[:-1]], links[slots[-1]] = addresses[1:], 0
        _check("posting receives", self._calls.post_recv(self._qp, int(addresses[0]), byref(ctypes.c_void_p())))

    def _made(self, step: str, handle: int | None, release: Callable[[int], Any] | None = None) -> int:
        if not handle:
            raise _Refused(step, ctypes.get_errno())
        if release:
            self._resources.callback(release, handle)
        return handle

    def _advice(self, refusal: _Refused) -> str:
        if refusal.step == _FINDING_PORT:
            return f"it has no port {self._port}"
        if refusal.step == _REGISTERING:
            size = units.size(self._slots * self._slot_bytes)
            return (
                f"{size} cannot be locked in memory. Raise the limit with `ulimit -l unlimited`, give the process or "
                "its container CAP_IPC_LOCK, or ask for less with -B"
            )
        if refusal.code in (errno.EPERM, errno.EACCES):
            return host.privilege_advice()
        if refusal.code in (errno.EOPNOTSUPP, errno.ENOSYS) or refusal.step == _ATTACHING:
            return _NO_SNIFFER
        if refusal.step == _MAKING_QUEUES:
            return f"{refusal}; the adapter may not allow {self._slots:,} slots, or may have no sniffer"
        return str(refusal)

    def _read(self) -> Packets | None:
        try:
            self._collect()
            if not self._waiting and not self._armed:
                _check("asking for an event", self._calls.req_notify_cq(self._queue, 0))
                self._armed = True
                self._collect()  # a completion from before the request raises no event
            while self._waiting:
                if packets := self._take(min(self._waiting, SLOTS_A_BATCH)):
                    return packets
        except _Refused as refusal:
            raise CaptureError(f"{self.name}: {refusal}") from None
        return None

    def _collect(self) -> None:
        """Takes every completion at once: that stamps them early, and shows when no slot is left posted."""
        if room := self._slots - self._waiting:
            count = self._poll_stamped(room) if self._has_clock else self._poll_plain(room)
            self._waiting += count
            # A broken queue pair also returns every slot, with a failure in the last.
            self._times_empty += count == room and not self._empty and not self._completions["status"][-1]
            self._empty = count == room

    def _poll_plain(self, room: int) -> int:
        address = self._completions.ctypes.data + self._waiting * self._completions.itemsize
        count: int = self._calls.poll_cq(self._queue, room, address)
        _check("polling", min(count, 0))
        self._times[self._waiting : self._waiting + count] = time.time_ns()
        return count

    def _poll_stamped(self, room: int) -> int:
        count = completions.poll(self._queue, self._polled[:room])
        _check("polling", max(-count, 0))
        new = slice(self._waiting, self._waiting + count)
        done = self._completions[new]
        done["wr_id"], done["status"], done["byte_len"], stamps = self._polled[:count].T
        if self._clock_offset_ns is None and stamps.any():  # unless PTP steers it, the adapter's clock is far off
            behind_ns = time.time_ns() - int(stamps.max())
            self._clock_offset_ns = behind_ns if abs(behind_ns) > SYNCHRONISED_NS else 0
        self._times[new] = stamps + (self._clock_offset_ns or 0)
        return count

    def _take(self, count: int) -> Packets | None:
        done = self._completions[:count]
        slots, good = done["wr_id"].astype(np.int64), done["status"] == verbs.IBV_WC_SUCCESS
        flushed = np.count_nonzero(done["status"] == verbs.IBV_WC_WR_FLUSH_ERR)
        frames = np.zeros(np.count_nonzero(good), FRAME)
        self._failures += int(count - len(frames) - flushed)
        frames["time_ns"], frames["link"] = self._times[:count][good], self.link
        frames["offset"], frames["wire"] = slots[good] * self._slot_bytes, done["byte_len"][good]
        frames["captured"] = np.minimum(frames["wire"], min(self._snaplen, self._slot_bytes))
        data = copied(self._memory, frames)
        if flushed and not len(frames):
            self._restart()
        else:
            self._collect()
            self._post(slots)
            self._waiting -= count
            for table in (self._completions.view(f"V{self._completions.itemsize}"), self._times):
                table[: self._waiting] = table[count : count + self._waiting]
        return (data, frames) if len(frames) else None

    def _restart(self) -> None:
        """A queue pair in the error state flushes whatever is posted to it, for ever."""
        self._restarts += 1
        self._move(verbs.IBV_QPS_RESET)
        self._waiting = 0
        self._collect()  # whatever the reset left in the completion queue is stale
        self._waiting = 0
        self._start_queue_pair()

    def _wait(self) -> None:
        queue, context = ctypes.c_void_p(), ctypes.c_void_p()
        woken = readable(verbs.ibv_comp_channel.from_address(self._channel).fd)
        if woken and not self._library.ibv_get_cq_event(self._channel, byref(queue), byref(context)):
            self._library.ibv_ack_cq_events(queue, 1)  # destroying the queue waits for this
            self._armed = False
        elif woken:
            raise CaptureError(f"{self.name} has disappeared")

    def _stop_arrivals(self) -> None:
        self._flow.close()
