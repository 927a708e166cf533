from rdmascope.native cimport *
from rdmascope.present.glyphs cimport *
from rdmascope.rows cimport *
