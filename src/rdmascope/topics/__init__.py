"""What can go wrong, a folder for each topic. listed.py names them all."""
