from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
