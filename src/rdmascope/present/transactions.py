"""MAD transactions as lines of text or of JSON, with their summary and port counters."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from rdmascope import units
from rdmascope.batch import Mask
from rdmascope.decode.detail import value_text
from rdmascope.decode.found import Ints
from rdmascope.layout import Field, Header, Kind, plain_value
from rdmascope.present.columns import Cells, Numbers, Phrases, Style
from rdmascope.present.fitting import aligned
from rdmascope.topics.management.ledger import Settled, stop_words
from rdmascope.topics.management.numbering import Numbering
from rdmascope.topics.management.places import place_words
from rdmascope.topics.management.reassembly import Transfer
from rdmascope.topics.management.tables import Outcome
from rdmascope.topics.management.tally import kind_names
from rdmascope.wire.mad import names
from rdmascope.wire.mad.administration import in_a_row
from rdmascope.wire.mad.management import attribute_headers

HEADING = (
    f"{'Request':>8} {'Response':>8} {'Time':>15}  {'From':10} {'To':16} {'Operation':44} Modifier Latency/us  Status"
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


def _phrases(keys: Ints, word: Callable[[int], str]) -> Phrases:
    """A phrase for each row, worded once for each key, from the index of a row that has it."""
    numbers, firsts = Numbering(len(keys)).number(keys)
    return Phrases(numbers, [word(index) for index in firsts.tolist()])


def _places(settled: Settled, end: str, word: Callable[[bytes], str]) -> Phrases:
    numbers = settled.rows[end]
    return _phrases(numbers, lambda index: word(settled.places[numbers.item(index)]))


def _endings(settled: Settled, word: Callable[[int, Outcome, Mapping[str, int]], str]) -> Phrases:
    def ending(index: int) -> str:
        row = settled.row(index)
        return word(names.class_of(row["attribute"]), Outcome(settled.outcomes[index]), row)

    keys = np.zeros(len(settled), np.int64)
    own = np.flatnonzero(troubled(settled) | (settled.outcomes != Outcome.ANSWERED) | (settled.rows["segments"] > 0))
    keys[own] = settled.fingerprints(
        own, "attribute", "status", "stop", "retries", "segments", "last_segment", "size", "stride"
    )
    return _phrases(keys, ending)


def _frames(settled: Settled, name: str, width: int, absent: str) -> Numbers:
    return Numbers(np.where(settled.rows[name] > 0, settled.rows[name], -1), width, absent)


def text_cells(settled: Settled, origin_ns: int) -> list[Cells]:
    rows, latencies = settled.rows, settled.latencies
    return [
        _frames(settled, "request_frame", 8, "-"),
        _frames(settled, "response_frame", 9, "-"),
        Numbers(rows["request_ns"] - origin_ns, 16, style=Style.SECONDS),
        _places(settled, "requester", lambda place: f"  {place_words(place):10} "),
        _places(settled, "target", lambda place: f"{place_words(place):16} "),
        _phrases(settled.kinds, lambda index: f"{names.operation_name(*divmod(settled.kinds.item(index), 256)):44}"),
        Numbers(rows["modifier"], 9),
        Numbers(np.where(latencies < 0, -1, (latencies + 500) // 1000), 11, "-"),
        "  ",
        _endings(settled, _text_ending),
    ]


def json_cells(settled: Settled) -> list[Cells]:
    """The members of each transaction's JSON object."""
    return [
        _phrases(settled.kinds, lambda index: json.dumps(kind_names(settled.kinds.item(index)))[1:-1]),
        ', "modifier": ',
        Numbers(settled.rows["modifier"]),
        ', "transaction_id": "0x',
        Numbers(settled.rows["id"], 16, style=Style.HEX),
        _places(settled, "requester", lambda place: f'", "requester": "{place_words(place)}"'),
        _places(settled, "target", lambda place: f', "target": "{place_words(place)}", "request_frame": '),
        _frames(settled, "request_frame", 0, "null"),
        ', "response_frame": ',
        _frames(settled, "response_frame", 0, "null"),
        ', "latency_ns": ',
        Numbers(settled.latencies, absent="null"),
        ", ",
        _endings(settled, _json_ending),
    ]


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
