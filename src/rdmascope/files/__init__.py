"""The only code outside `capture` that touches files and pipes."""
