"""Capture, decode and diagnose RDMA traffic."""

__version__ = "0.1.0"
