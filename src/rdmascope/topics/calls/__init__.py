"""The calls of NVMe-oF and of RPC over RDMA."""
