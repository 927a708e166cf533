"""MAD transactions, counters and topology."""
