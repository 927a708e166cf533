"""Capture file formats: bytes in and batches out, and back. Nothing here touches a file."""
