"""Sum over all ranks with PyTorch: `function.py IMAGE` on the cluster, or `function.py` on this machine."""

import socket
import sys

import mpibootstrap


def total(scale):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    print(f"rank {dist.get_rank()} is on {socket.gethostname()}")
    value = torch.tensor([scale * (dist.get_rank() + 1)])
    dist.all_reduce(value)
    dist.destroy_process_group()
    return value.item()


if __name__ == "__main__":
    image = sys.argv[1] if len(sys.argv) > 1 else None
    client = mpibootstrap.Client(local=image is None)
    print("total", client.run(total, (10,), image=image, nodes=2, nproc_per_node=1))
