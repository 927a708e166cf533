"""All that tracking needs of one packet; records.pxd has the members."""

from typing import Any, TypeAlias

from rdmascope.kernel.rows import Table, struct_type

RECORD = struct_type(__file__, "Record")
RecordTable: TypeAlias = Table
RecordRow: TypeAlias = Any
RowList: TypeAlias = Table
