"""Pauses, congestion marks, and paths."""
