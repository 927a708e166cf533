from rdmascope.kernel.native cimport *
