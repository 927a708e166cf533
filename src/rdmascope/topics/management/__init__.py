"""The management plane: MADs, traps, port counters and the topology."""
