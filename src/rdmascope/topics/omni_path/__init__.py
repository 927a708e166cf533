"""What an Omni-Path adapter says of the packets that it received."""
