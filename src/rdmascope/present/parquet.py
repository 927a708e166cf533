"""Chosen fields as a Parquet file."""

from collections.abc import Iterable
from typing import BinaryIO

from rdmascope.api.arrow import ArrowColumns, pa
from rdmascope.decode.decoded import Decoded

ROW_GROUP_BYTES = 16 << 20


def write_parquet(batches: Iterable[Decoded], columns: ArrowColumns, output: BinaryIO) -> None:
    """If `batches` raises, the file is still finished, with every row that came before."""
    import pyarrow.parquet

    waiting: list[pa.RecordBatch] = []
    waiting_bytes = 0
    with pyarrow.parquet.ParquetWriter(output, columns.schema, version="2.6", compression="zstd") as writer:

        def flush() -> None:
            table = pa.Table.from_batches(waiting, columns.schema)
            waiting.clear()
            if len(table):
                writer.write_table(table, row_group_size=len(table))

        try:
            for decoded in filter(len, batches):
                waiting.append(batch := columns.batch(decoded))
                waiting_bytes += batch.get_total_buffer_size()
                if waiting_bytes >= ROW_GROUP_BYTES:
                    flush()
                    waiting_bytes = 0
        finally:
            flush()
