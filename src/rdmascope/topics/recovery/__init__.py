"""Packets that were lost, late or repeated."""
