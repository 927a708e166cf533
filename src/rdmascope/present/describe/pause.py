"""Summary lines of pause frames."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.wire.link import EtherType
from rdmascope.wire.pause import MAC_CONTROL, PAUSE, PFC, PRIORITIES, Control


def _action(quanta: int | None) -> str:
    return "[cut off]" if quanta is None else f"pause {quanta} quanta" if quanta else "resume"


@lru_cache(1024)
def _words(control: bytes) -> str | None:
    opcode = MAC_CONTROL.view(control)["opcode"]
    if opcode == Control.PAUSE:
        return f"802.3x {_action(PAUSE.view(control, MAC_CONTROL.size)['pause_time'])}"
    if opcode != Control.PFC:
        return None
    body = PFC.view(control, MAC_CONTROL.size)
    actions = [f"priority {n} {_action(body[f'pause_time.c{n}'])}" for n in PRIORITIES if body[f"enbv.c{n}"]]
    return f"PFC {', '.join(actions) or ('[cut off]' if body['enbv'] is None else 'for no priority')}"


class PauseDescriber:
    def notes(self, decoded: Decoded, wanted: Mask) -> Iterator[tuple[int, str]]:
        controls = decoded.layers["ethertype"] == EtherType.MAC_CONTROL.value
        for row in np.flatnonzero(controls & wanted).tolist():
            start = decoded.layers["network"][row]
            if words := _words(decoded.batch.packet(row)[start : start + MAC_CONTROL.size + PFC.size]):
                yield row, words
