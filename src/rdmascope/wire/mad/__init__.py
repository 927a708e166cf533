"""Management datagrams."""
