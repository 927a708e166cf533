"""MAD transactions as lines of text or of JSON, with their summary and port counters."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from rdmascope import units
from rdmascope.batch import Mask
from rdmascope.decode.detail import value_text
from rdmascope.layout import Field, Header, Kind, plain_value
from rdmascope.present.columns import aligned
from rdmascope.track.management.ledger import Outcome, Settled, stop_words
from rdmascope.track.management.messages import place_words
from rdmascope.track.management.reassembly import Transfer
from rdmascope.track.management.tally import kind_names
from rdmascope.wire.mad import names
from rdmascope.wire.mad.administration import in_a_row
from rdmascope.wire.mad.management import attribute_headers

HEADING = (
    f"{'Request':>8} {'Response':>8} {'Time':>12}  {'From':10} {'To':16} {'Operation':42} Modifier Latency/us  Status\n"
)

_OUTCOME_WORDS = {
    Outcome.SENT: "sent; no response is due",
    Outcome.UNANSWERED: "unanswered",
    Outcome.ASKED_AGAIN: "unanswered; asked again under a new ID",
    Outcome.CAPTURE_ENDED: "no response before the capture ends",
    Outcome.FORGOTTEN: "no response while it was followed",
}


def troubled(settled: Settled) -> Mask:
    """The transactions that did anything but succeed at the first try."""
    plain = np.isin(settled.outcomes, (Outcome.ANSWERED, Outcome.SENT))
    mask: Mask = ~plain | (settled.rows["status"] != 0) | (settled.rows["retries"] > 0)
    return mask


def _endings(settled: Settled, word: Callable[[int, Outcome, Any], str]) -> list[str]:
    """How each transaction ended. Nearly all are plain successes, which are worded once."""
    rows = settled.rows
    own = np.flatnonzero(troubled(settled) | (settled.outcomes != Outcome.ANSWERED) | (rows["segments"] > 0))
    endings = [word(0, Outcome.ANSWERED, dict.fromkeys(rows.dtype.names or (), 0))] * len(rows)
    details = zip(settled.kinds[own].tolist(), settled.outcomes[own].tolist(), rows[own].tolist(), strict=True)
    for index, (kind, outcome, row) in zip(own.tolist(), details, strict=True):
        endings[index] = word(
            names.class_of(kind >> 8), Outcome(outcome), dict(zip(rows.dtype.names or (), row, strict=True))
        )
    return endings


def _status(mgmt_class: int, outcome: Outcome, row: Mapping[str, int]) -> str | None:
    if row["stop"]:
        return stop_words(row["stop"])
    return None if outcome in _OUTCOME_WORDS else names.status_words(mgmt_class, row["status"])


def _record_count(row: Mapping[str, int]) -> int | None:
    return row["size"] // row["stride"] if row["stride"] else None


def _text_ending(mgmt_class: int, outcome: Outcome, row: Mapping[str, int]) -> str:
    parts = [_status(mgmt_class, outcome, row) or _OUTCOME_WORDS[outcome]]
    if outcome == Outcome.RESPONSE_ONLY:
        parts.append("request not captured")
    if row["retries"]:
        parts.append(units.counted(row["retries"], "retry", "retries"))
    if row["segments"] and row["segments"] == row["last_segment"]:
        records = _record_count(row)
        held = units.counted(row["size"], "byte") if records is None else units.counted(records, "record")
        parts.append(f"{held} in {units.counted(row['segments'], 'segment')}")
    elif row["segments"]:
        parts.append(f"incomplete: {row['segments']:,} of {row['last_segment'] or 'more'} segments")
    return ", ".join(parts)


def _json_ending(mgmt_class: int, outcome: Outcome, row: Mapping[str, int]) -> str:
    status = _status(mgmt_class, outcome, row)
    ending: dict[str, Any] = {"outcome": outcome.label, "status": status, "retries": row["retries"]}
    ending["status_code"] = None if status is None else row["status"]
    if row["segments"]:
        ending["rmpp"] = {
            "segments": row["segments"],
            "expected_segments": row["last_segment"] or None,
            "bytes": row["size"],
            "records": _record_count(row) if row["segments"] == row["last_segment"] else None,
        }
    return json.dumps(ending)[1:-1]


class _Remembered(dict[Any, str]):
    """A function's results by argument. Each lasts for one group of transactions."""

    def __init__(self, function: Callable[[Any], str]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> str:
        return self.setdefault(key, self._function(key))

    def of_each(self, keys: Any) -> Iterator[str]:
        return map(self.__getitem__, keys.tolist())


def _or_absent(values: Any, present: Mask, absent: str) -> list[Any]:
    listed: list[Any] = values.tolist()
    for index in np.flatnonzero(~present).tolist():
        listed[index] = absent
    return listed


def _frames(settled: Settled, absent: str) -> list[list[Any]]:
    return [
        _or_absent(settled.rows[name], settled.rows[name] > 0, absent) for name in ("request_frame", "response_frame")
    ]


def text_lines(settled: Settled, origin_ns: int) -> list[str]:
    subjects, latencies = settled.subjects, settled.latencies
    columns = (
        *_frames(settled, "-"),
        ((settled.rows["request_ns"] - origin_ns) / 1e9).tolist(),
        _Remembered(lambda place: place_words(place).replace("permissive", "-").ljust(10)).of_each(
            subjects["requester"]
        ),
        _Remembered(lambda place: place_words(place).ljust(16)).of_each(subjects["target"]),
        _Remembered(lambda kind: names.operation_name(*divmod(kind, 256)).ljust(42)).of_each(settled.kinds),
        subjects["modifier"].tolist(),
        _or_absent((latencies + 500) // 1000, latencies >= 0, "-"),
        _endings(settled, _text_ending),
    )
    return list(map("%8s %8s %12.6f  %s %s %s %8d %10s  %s".__mod__, zip(*columns, strict=True)))


def json_members(settled: Settled) -> list[str]:
    """Each transaction's JSON object, without its braces."""
    subjects = settled.subjects
    places = _Remembered(place_words)
    columns = (
        _Remembered(lambda kind: json.dumps(kind_names(kind))[1:-1]).of_each(settled.kinds),
        subjects["modifier"].tolist(),
        subjects["id"].tolist(),
        places.of_each(subjects["requester"]),
        places.of_each(subjects["target"]),
        *_frames(settled, "null"),
        _or_absent(settled.latencies, settled.latencies >= 0, "null"),
        _endings(settled, _json_ending),
    )
    form = (
        '%s, "modifier": %d, "transaction_id": "0x%016x", "requester": "%s", "target": "%s", '
        '"request_frame": %s, "response_frame": %s, "latency_ns": %s, %s'
    )
    return list(map(form.__mod__, zip(*columns, strict=True)))


@lru_cache
def _layout(attribute: int) -> list[tuple[Header, int, Field]]:
    placed = in_a_row(attribute_headers(attribute))
    return [(header, at, member) for header, at in placed for member in header.named.values() if not member.part]


def _record_fields(attribute: int, record: bytes) -> Iterator[tuple[str, Field, list[Any]]]:
    if not _layout(attribute):
        yield "mad.data", Field("data", 0, 0, "", Kind.BYTES), [record]
    for header, start, member in _layout(attribute):
        values = [value for at in member.element_bits if (value := member.read(record, start, at)) is not None]
        if values and member.name != "reserved":
            yield f"{header.name}.{member.name}", member, values


def record_lines(transfer: Transfer) -> Iterator[str]:
    for number, record in enumerate(transfer.records(), 1):
        yield f"    {names.attribute_name(transfer.attribute)} {number}"
        for name, member, values in _record_fields(transfer.attribute, record):
            texts = [value.hex() if name == "mad.data" else value_text(member, value) for value in values]
            yield f"        {name}: {', '.join(texts)}"


def record_dicts(transfer: Transfer) -> Iterator[dict[str, Any]]:
    for record in transfer.records():
        fields = {}
        for name, member, values in _record_fields(transfer.attribute, record):
            plain = [plain_value(member.kind, value) for value in values]
            cells = [value.hex() if isinstance(value, bytes) else value for value in plain]
            fields[name] = cells if member.count > 1 else cells[0]
        yield fields


def summary_lines(summary: list[dict[str, Any]]) -> list[str]:
    counts = ("transactions", "answered", "unanswered", "errors", "retries")
    table = [["Class", "Attribute", "Method", *map(str.capitalize, counts), "Median", "Slowest"]]
    for row in summary:
        times = [
            "-" if row[key] is None else units.duration(row[key]) for key in ("median_latency_ns", "max_latency_ns")
        ]
        table.append([row["class"], row["attribute"], row["method"], *(f"{row[key]:,}" for key in counts), *times])
    return aligned(table, right=range(3, 10))


def counter_lines(counters: list[dict[str, Any]], lid_names: Mapping[int, str]) -> list[str]:
    figures = ("readings", "first", "last", "highest", "rise")
    table = [["Node", "Port", "Counter", *map(str.capitalize, figures), ""]]
    for counter in counters:
        name = lid_names.get(counter["lid"])
        marks = {
            "rising": counter["rise"],
            "saturated": counter["saturated"],
            "cleared": counter["last"] < counter["highest"],
        }
        table.append([
            f"{counter['target']} ({units.printable(name)})" if name else counter["target"],
            "all" if counter["port"] == 0xFF else str(counter["port"]),
            counter["counter"] + (" (extended)" if counter["attribute"] != "PortCounters" else ""),
            *(f"{counter[figure]:,}" for figure in figures),
            ", ".join(mark for mark, holds in marks.items() if holds),
        ])  # fmt: skip
    return aligned(table, right=(1, *range(3, 8)))
