"""Rules: pure functions from tracked facts to findings."""
