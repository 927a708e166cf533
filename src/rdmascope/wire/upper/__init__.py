"""What rides on RDMA. These headers stand only where decode/upper has marked a `Part`."""
