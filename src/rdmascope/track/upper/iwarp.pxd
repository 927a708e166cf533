from rdmascope.native cimport *
from rdmascope.rows cimport *
