"""What sFlow samples and drop reports prove."""
