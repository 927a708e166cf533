from rdmascope.native cimport *
from rdmascope.present.glyphs cimport *
