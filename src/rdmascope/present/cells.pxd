from rdmascope.kernel.native cimport *
from rdmascope.present.glyphs cimport *
