"""Counting in bounded memory."""
