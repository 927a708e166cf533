"""The capture itself, which limits what every other finding can claim."""
