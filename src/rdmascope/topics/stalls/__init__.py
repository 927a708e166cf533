"""Connections that stopped making progress."""
