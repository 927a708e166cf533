from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.tally.tally cimport Ledger
