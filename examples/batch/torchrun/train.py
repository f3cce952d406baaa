"""Fits y = 3x with DistributedDataParallel. Each rank has its own samples, and saves what it learnt."""

import json
import socket
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
inputs = torch.randn(64, 1, generator=torch.Generator().manual_seed(rank))
for _ in range(30):
    model.zero_grad()
    torch.nn.functional.mse_loss(model(inputs), 3 * inputs).backward()
    model.module.weight.data -= 0.3 * model.module.weight.grad

result = {"host": socket.gethostname(), "ranks": dist.get_world_size(), "weight": model.module.weight.item()}
Path(f"rank-{rank}.json").write_text(json.dumps(result))
print(f"rank {rank}: {result}")
dist.destroy_process_group()
