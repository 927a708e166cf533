"""Declarations of everything on the wire. A module with headers lists where they stand in its `PLACES`."""
