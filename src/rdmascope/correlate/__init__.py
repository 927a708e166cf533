"""Captures of the same traffic from several taps: what happened to each packet between them."""
