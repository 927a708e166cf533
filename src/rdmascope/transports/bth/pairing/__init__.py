"""Which two flows are one connection."""
