"""iWARP: each TCP connection is one QP, and TCP shows its loss and its waits."""
