"""As a job's command: the age and the CPU time of the launcher's agent, which is its parent."""

import json
import os
import time

now, tick = time.clock_gettime(time.CLOCK_BOOTTIME), os.sysconf("SC_CLK_TCK")
with open(f"/proc/{os.getppid()}/stat") as file:
    fields = file.read().rpartition(")")[2].split()
print(
    json.dumps({"seconds": now - int(fields[19]) / tick, "cpu": (int(fields[11]) + int(fields[12])) / tick})
)
