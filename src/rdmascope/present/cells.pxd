from enums.Kind cimport Kind
from rdmascope.kernel.native cimport *
from rdmascope.present.glyphs cimport *
