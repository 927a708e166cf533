"""A reader for each kind of file. Each takes lines, and skips those that are not of its kind."""
