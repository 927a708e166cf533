"""Kernel: a place among a block's records. A *train* is one flow's requests that follow there, sound and in turn."""

import cython

if not cython.compiled:
    from rdmascope.transports.bth.records import RecordTable, RowList

    def prefetch_record(train: "Train", at: int) -> None:
        """Lanes visit the records in an order that no processor could foresee."""


class Train:
    """train.pxd describes the attributes."""

    def __init__(self, records: RecordTable, rows: RowList) -> None:
        self.records, self.rows = records, rows
        self.at = self.end = self.wire_bytes = self.payload_bytes = self.without_payload = 0
