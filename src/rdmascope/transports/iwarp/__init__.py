"""iWARP, which is recognised and not yet followed."""
