"""One folder a topic."""
