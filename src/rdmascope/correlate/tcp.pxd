from enums.Flag cimport Flag
from rdmascope.correlate.sightings cimport *
from rdmascope.decode.iwarp.rows cimport SegmentRow, SegmentTable
from rdmascope.identify.table cimport KeyRow, KeyTable, queue_word
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
