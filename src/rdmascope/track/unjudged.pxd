from rdmascope.native cimport *
from rdmascope.rows cimport *
from rdmascope.track.tally cimport Ledger
