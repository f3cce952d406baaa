"""Run by the Python that has Kubeflow's SDK: trains across two pods, and prints what the SDK saw."""

import json
import sys

from kubeflow.training import TrainingClient


def train():
    import os
    import socket

    import torch.distributed as dist

    dist.init_process_group("gloo")
    hosts = [None] * dist.get_world_size()
    dist.all_gather_object(hosts, socket.gethostname())
    print("rank", dist.get_rank(), "sees", *hosts, flush=True)
    dist.barrier()
    # With Debian's PyTorch, destroying a Gloo group right after a collective hangs once in a hundred runs.
    os._exit(0)


namespace, image = sys.argv[1:]
client = TrainingClient(namespace=namespace)
client.create_job(name="sdk", train_func=train, base_image=image, num_workers=2, num_procs_per_worker=1)
job = client.wait_for_job_conditions("sdk", wait_timeout=240, polling_interval=1)
facts = {
    "succeeded": client.is_job_succeeded("sdk"),
    "master": client.get_job_logs("sdk")[0],
    "worker": client.get_job_logs("sdk", is_master=False, replica_type="worker", replica_index=0)[0],
    "count": job.status.replica_statuses["Master"].succeeded,
}
print(json.dumps(facts))
