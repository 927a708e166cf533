"""Pages that are one file, and open with no network."""
