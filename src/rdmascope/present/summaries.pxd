from rdmascope.kernel.native cimport *
from rdmascope.present.glyphs cimport *
from rdmascope.kernel.rows cimport *
