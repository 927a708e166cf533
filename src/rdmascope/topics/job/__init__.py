"""Findings that take the captures of a whole run. runs/job/ judges them."""
