"""The "mpi4py" backend of torch.distributed. PyTorch loads it by itself: see docs/mpi4py-backend.md."""
