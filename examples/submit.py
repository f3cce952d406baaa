"""Run a job from Python: `submit.py IMAGE` on the cluster, or `submit.py` on this machine."""

import sys

import mpibootstrap

image = sys.argv[1] if len(sys.argv) > 1 else None
client = mpibootstrap.Client(local=image is None)

name = client.submit(mpibootstrap.parallel_job(["mpirun", "hostname"], image=image, nodes=2))
try:
    for output in client.logs(name, follow=True):
        sys.stdout.buffer.write(output)
    status = client.wait(name)
finally:
    client.delete(name)

if status.phase == "Failed" and status.failure:
    sys.exit(f"{status.failure.reason} on {status.failure.pod}: {status.failure.message}")
