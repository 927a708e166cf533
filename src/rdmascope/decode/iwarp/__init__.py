"""iWARP: which TCP connections carry it, and where its PDUs lie in their streams."""
