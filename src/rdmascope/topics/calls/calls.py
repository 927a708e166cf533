"""Tables of `Call`s (records.pxd) in words, and as plain data."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Mask
from rdmascope.decode.upper.flows import address_of
from rdmascope.kernel.rows import Table
from rdmascope.topics.calls.records import NVME_MARK, PUT_OFF, SMB_MARK
from rdmascope.topics.calls.states import CallState, Layer
from rdmascope.wire.upper import nfs, nvme, rpc, smb2
from rdmascope.wire.upper.services import Part, Service

Columns = dict[str, list[Any]]

STATE_WORDS = {
    CallState.ANSWERED: "answered",
    CallState.OPEN: "unanswered",
    CallState.UNSURE: "reply-not-captured",
    CallState.ONE_WAY: "one-way",
    CallState.UNTRACKED: "untracked",
}
_NVME_ABORTED = (0x007, 0x008, 0x371)  # on request, as its queue was deleted, and by the host
_RPC_STATUSES = {Layer.ACCEPT: rpc.REFUSALS, Layer.DENIAL: rpc.DENIALS, Layer.TRANSPORT: rpc.TRANSPORT_ERRORS}


class Operation(NamedTuple):
    service: Service
    word: str
    part: Part = Part.NONE  # NVMe's kind of command
    program: int | None = None
    version: int | None = None
    procedure: int | None = None
    waits: bool = False  # it is meant to stay open until something happens

    def status_words(self, status: int) -> str | None:
        if status < 0:
            return None
        if self.service == Service.NVME:
            return nvme.status_words(status, self.part)
        if self.service == Service.SMB_DIRECT:
            return smb2.status_words(status)
        layer, code = Layer(status >> 32), status & 0xFFFFFFFF
        if layer == Layer.APPLICATION:
            return nfs.status_words(code, self.version or 0)
        return _RPC_STATUSES[layer].get(code, f"RPC {layer.name.lower()} status {code}")


@lru_cache(4096)
def operation_of(packed: int) -> Operation:
    program, version, procedure = packed & 0xFFFFFFFF, packed >> 32 & 15, packed >> 36 & 0xFFFF
    if packed & NVME_MARK:
        word = nvme.operation_word(Part(program), procedure)
        return Operation(Service.NVME, word, Part(program), waits=word == "async_event_request")
    if packed & SMB_MARK:
        word = smb2.command_word(procedure)
        return Operation(Service.SMB_DIRECT, word, waits=word in ("change_notify", "lock") or bool(packed & PUT_OFF))
    if not packed:
        return Operation(Service.RPC, "unknown")
    word = nfs.operation_word(program, version, procedure, packed >> 52)
    return Operation(Service.RPC, word, Part.NONE, program, version, procedure)


def latencies(calls: Table) -> NDArray[np.int64]:
    """-1 without a reply. A capture's clock may step back, which no latency does."""
    return np.where(calls["response_frame"] > 0, np.maximum(calls["response_ns"] - calls["request_ns"], 0), -1)


def _are_waiting(calls: Table) -> Mask:
    """Which are meant to stay open until something happens."""
    operations, which = np.unique(calls["operation"], return_inverse=True)
    return np.array([operation_of(packed).waits for packed in operations.tolist()], np.bool_)[which]


def have_failed(calls: Table) -> Mask:
    """A request for events that is aborted, as at every shutdown, has not. Nor has an SMB2 listing that ends."""
    failed: Mask = calls["status"] > 0
    calls = calls.compress(failed)
    statuses = calls["status"]
    called_off = np.isin(statuses, (*_NVME_ABORTED, smb2.CANCELLED)) & _are_waiting(calls)
    a_step = (calls["operation"] & SMB_MARK != 0) & np.isin(statuses, list(smb2.NO_FAILURES))
    failed[failed.nonzero()] = ~called_off & ~a_step
    return failed


def are_unanswered(calls: Table) -> Mask:
    unanswered: Mask = (calls["state"] == CallState.OPEN) & ~_are_waiting(calls)
    return unanswered


def _each(values: NDArray[Any]) -> Callable[[Callable[[int], Any]], list[Any]]:
    """Maps a function over values that mostly repeat, calling it once for each."""
    distinct, positions = np.unique(values, return_inverse=True)

    def mapped(function: Callable[[int], Any]) -> list[Any]:
        results: list[Any] = np.array([function(value) for value in distinct.tolist()], object)[positions].tolist()
        return results

    return mapped


def _nullable(values: NDArray[Any], known: Mask) -> list[Any]:
    if not known.any():
        return [None] * len(values)
    if not known.all():
        values = values.astype(object)
        values[~known] = None
    listed: list[Any] = values.tolist()
    return listed


def columns(calls: Table, flows: Table) -> Columns:
    """The keys of `calls --json`, each with a value for every call."""
    operations, ends = _each(calls["operation"]), _each(calls["flow"])
    is_nvme, placed, waited = calls["operation"] & NVME_MARK != 0, calls["position"] != -1, latencies(calls)
    statuses = _nullable(np.full(len(calls), "success", object), calls["status"] == 0)
    for row in np.flatnonzero(calls["status"] > 0).tolist():
        statuses[row] = operation_of(int(calls["operation"][row])).status_words(int(calls["status"][row]))

    def from_zero(name: str, lowest: int = 0) -> list[Any]:
        return _nullable(calls[name], calls[name] >= lowest)

    return {
        "protocol": operations(lambda packed: operation_of(packed).service.word),
        "operation": operations(lambda packed: operation_of(packed).word),
        "bytes": from_zero("size"),
        "request_frame": calls["request_frame"].tolist(),
        "response_frame": from_zero("response_frame", 1),
        "status": statuses,
        "status_code": _nullable(calls["status"] & 0xFFFFFFFF, calls["status"] >= 0),
        "latency_ns": _nullable(waited, waited >= 0),
        "state": _each(calls["state"])(lambda state: STATE_WORDS[CallState(state)]),
        "time_ns": calls["request_ns"].tolist(),
        "client": ends(lambda flow: address_of(flows[flow], "source")),
        "server": ends(lambda flow: address_of(flows[flow], "destination")),
        "qpn": flows["qpn"][calls["flow"]].tolist(),
        "id": calls["identifier"].tolist(),
        "namespace": from_zero("namespace"),
        "lba": _nullable(calls["position"].view(np.uint64), placed & is_nvme),
        "blocks": from_zero("blocks"),
        "program": operations(lambda packed: operation_of(packed).program),
        "version": operations(lambda packed: operation_of(packed).version),
        "procedure": operations(lambda packed: operation_of(packed).procedure),
        "offset": _nullable(calls["position"].view(np.uint64), placed & ~is_nvme),
        "credits": from_zero("credits"),
        "rdma_reads": calls["reads"].tolist(),
        "rdma_writes": calls["writes"].tolist(),
        "rdma_bytes": calls["moved"].tolist(),
        "first_data_frame": from_zero("first_data_frame", 1),
        "last_data_frame": from_zero("last_data_frame", 1),
        "damaged": (calls["damaged"] != 0).tolist(),
    }


def records(table: Columns) -> list[dict[str, Any]]:
    return [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]
