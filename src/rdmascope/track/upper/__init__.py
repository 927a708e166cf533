"""What rides on RDMA: recognition, reassembly and calls."""
