"""RDMA as sFlow samples show it: each packet by itself, and nothing from the gaps between them."""
