"""Summary lines of sFlow datagrams. Their samples have lines of their own, and their drop reports are spelt out."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.sflow.samples import Samples, samples_in
from rdmascope.decode.sflow.wholeness import Wholeness
from rdmascope.layout import Kind, address_text, plain_value
from rdmascope.units import counted
from rdmascope.wire.sflow import drop_words

_FLAWS = {Wholeness.WHOLE: "", Wholeness.CUT: " [cut short]", Wholeness.DAMAGED: " [damaged, or not version 5]"}


def _dropped(samples: Samples, row: int) -> str:
    sample, layers, raw = samples.rows[row], samples.packets.layers[row], samples.packets.batch.packet(row)
    words = f"dropped at ifIndex {sample['port']} ({drop_words(int(sample['reason']))})"
    bth, ip, ipv6 = int(layers["bth"]), int(layers["ip"]), int(max(layers["ipv6"], layers["grh"]))
    if not 0 <= bth <= len(raw) - 12:
        return words
    if ip >= 0:
        words += " {} > {}".format(*(plain_value(Kind.IPV4, int.from_bytes(raw[ip + at :][:4])) for at in (12, 16)))
    elif ipv6 >= 0:
        words += " {} > {}".format(*(address_text(raw[ipv6 + at :][:16]) for at in (8, 24)))
    return f"{words} qp={int.from_bytes(raw[bth + 5 : bth + 8])} psn={int.from_bytes(raw[bth + 9 : bth + 12])}"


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
            drops = [row for row in rows if samples.rows["reason"][row] >= 0]
            parts += (of_rdma := [_dropped(samples, row) for row in drops if samples.packets.notes[row]])
            if others := len(drops) - len(of_rdma):
                parts.append(f"{counted(others, 'drop')} of other traffic")
            text = f"sFlow from {samples.agent(rows[0])}: {'; '.join(parts)}" if rows else "sFlow with no packets"
            yield datagram, text + _FLAWS[outcome]
