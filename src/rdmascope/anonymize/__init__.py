"""A copy of a capture that may be shared. It starts as zeros, and only what is listed here is put in."""
