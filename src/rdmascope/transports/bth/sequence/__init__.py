"""One requester's PSNs, and why it sent any again."""
