"""Trackers: they count facts in one pass and bounded memory. Judging them is for `diagnose`."""
