"""What compiled kernels share: checked access to bytes, and the rows of their tables."""
