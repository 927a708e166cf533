from rdmascope.layout import Place

PLACES: tuple[Place, ...] = ()
