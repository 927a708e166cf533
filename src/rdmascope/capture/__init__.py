"""Live sources, and the one path from any of them to a file: filter, trigger, ring and rotation."""
