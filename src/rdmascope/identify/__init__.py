"""Who a packet is from and for. Identity is defined here, and nowhere else."""
