"""The calls of NVMe-oF, of RPC over RDMA and of SMB2 over SMB Direct."""
