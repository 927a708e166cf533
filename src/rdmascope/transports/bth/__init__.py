"""The InfiniBand transport, which RoCE and Omni-Path share."""
