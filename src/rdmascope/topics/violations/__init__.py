"""Packets that were refused, damaged or against the protocol."""
