from rdmascope.native cimport *
