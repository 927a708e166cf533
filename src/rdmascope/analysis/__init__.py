"""One pass over a capture, its judging, and its report."""
