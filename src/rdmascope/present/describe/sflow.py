"""Summary lines of sFlow datagrams. Their samples have lines of their own, and their drop reports are spelt out."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.sflow.samples import Samples, samples_in
from rdmascope.decode.sflow.wholeness import Wholeness
from rdmascope.identify.address import Address
from rdmascope.units import counted
from rdmascope.wire.sflow import drop_words

_FLAWS = {Wholeness.WHOLE: "", Wholeness.CUT: " [cut short]", Wholeness.DAMAGED: " [damaged, or not version 5]"}


def _hosts(layers: np.void, raw: bytes) -> str:
    if (ip := int(layers["ip"])) >= 0:
        return " > ".join(Address.of_bytes(raw[ip + at :][:4]) for at in (12, 16))
    if (lrh := int(layers["lrh"])) >= 0:
        return " > ".join(f"LID {int.from_bytes(raw[lrh + at :][:2])}" for at in (6, 2))
    return " > ".join(Address.of_bytes(raw[max(layers["ipv6"], layers["grh"]) + at :][:16]) for at in (8, 24))


def _drops(samples: Samples, rows: list[int]) -> list[str]:
    """A phrase for each port, reason and flow."""
    psns, others = defaultdict(list), 0
    for row in rows:
        sample, layers, raw = samples.rows[row], samples.packets.layers[row], samples.packets.batch.packet(row)
        if 0 <= (bth := int(layers["bth"])) <= len(raw) - 12:
            where = f"dropped at ifIndex {sample['port']} ({drop_words(int(sample['reason']))})"
            flow = f"{_hosts(layers, raw)} qp={int.from_bytes(raw[bth + 5 : bth + 8])}"
            psns[f"{where} {flow}"].append(str(int.from_bytes(raw[bth + 9 : bth + 12])))
        else:
            others += 1
    phrases = [f"{words} psn={','.join(numbers)}" for words, numbers in psns.items()]
    return [*phrases, f"dropped {counted(others, 'other packet')}"] if others else phrases


class SflowDescriber:
    def notes(self, decoded: Decoded, wanted: Mask) -> Iterator[tuple[int, str]]:
        if not (samples := samples_in(decoded)):
            return
        contents = defaultdict(list)
        for row in np.flatnonzero(wanted[samples.rows["datagram"]]).tolist():
            contents[int(samples.rows["datagram"][row])].append(row)
        for datagram, outcome in zip(samples.datagrams.tolist(), samples.outcomes.tolist(), strict=True):
            if not wanted[datagram]:
                continue
            rows, parts = contents[datagram], []
            if rates := sorted({rate for rate in samples.rows["rate"][rows].tolist() if rate}):
                count = int(np.count_nonzero(samples.rows["rate"][rows]))
                parts.append(f"{counted(count, 'sample')}, 1 in {' or '.join(map(str, rates))}")
            parts += _drops(samples, [row for row in rows if samples.rows["reason"][row] >= 0])
            text = f"sFlow from {samples.agent(rows[0])}: {'; '.join(parts)}" if rows else "sFlow with no packets"
            yield datagram, text + _FLAWS[outcome]
