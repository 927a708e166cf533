"""What only iWARP can get wrong."""
