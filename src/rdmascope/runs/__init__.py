"""Several captures, taken together."""
