"""Many captures, each analysed by itself: running the analyses, and summing them up."""
