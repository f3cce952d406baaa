"""What a batch script or an allocation is told about itself, as JSON in one variable.

Readers ignore keys that they do not know, so adding an optional key needs no new version.
"""

import binascii
import json
import zlib
from typing import NamedTuple

from mpibootstrap.protocol import indexes

VERSION = 1
VARIABLE = "MPIBOOTSTRAP_BATCH"
# The container's command. The agent puts it on the PATH, and its arguments are the script's.
PROGRAM = "mpibootstrap-batch"
# Linux takes 128 KiB in one variable.
MAX_BYTES = 120_000
# As timeout(1) has it.
TIME_LIMIT_CODE = 124
# What Slurm puts for %a in a job that is no array.
_NO_ARRAY_INDEX = 4294967294
# Inside a job, these are our client's, from the job's image.
CLIENT_COMMANDS = ("sbatch", "scancel", "squeue", "sacct", "sinfo")
NEEDS_CLIENT = (
    "a job can reach other jobs only if its image has mpibootstrap installed, and the template of its "
    "partition has the serviceAccountName of an account that may create jobs"
)
# For that client: the name of the job that it runs in, and the --image that that was given.
PARENT_VARIABLE, IMAGE_VARIABLE = "MPIBOOTSTRAP_PARENT_JOB", "MPIBOOTSTRAP_PARENT_IMAGE"
# The old cluster's commands that do part of a script's work, with what to use instead.
MISSING_COMMANDS = {
    **dict.fromkeys(
        ("aprun", "ibrun", "jsrun", "mpiexec_mpt", "mpirun_rsh", "poe", "runjob", "pbsdsh", "mpprun"),
        "it is a launcher of the old cluster. Use mpirun or srun",
    ),
    "sbatch": NEEDS_CLIENT,
    **dict.fromkeys(("salloc", "qsub"), "a job can submit jobs only with sbatch"),
    "qdel": "use scancel",
    "sgather": "it is not supported. Have srun copy the files to the submit folder",
}


class Batch(NamedTuple):
    # With LF line ends and no BOM. Empty for an allocation, which only holds its pods.
    script: str = ""
    # "slurm", "pbs" or "plain". A plain script gets Slurm's variables.
    scheduler: str = "slurm"
    job_id: int = 1
    job_name: str = ""
    # Both as pods see them. Empty: the container's own working folder.
    submit_dir: str = ""
    workdir: str = ""
    nodes: int = 1
    # Spread evenly over the nodes, the first ones taking the remainder. 0: every slot.
    ntasks: int = 0
    # False where no option counts the tasks. ntasks is then for mpirun, and srun starts one on each node.
    counted: bool = True
    # Each pod has all CPUs of its node, which only the agent can count.
    whole_node: bool = False
    # PBS's NCPUS. 0: the node's CPUs.
    threads: int = 0
    # None where the user did not say, since Slurm then leaves the variable unset.
    ntasks_per_node: int | None = None
    cpus_per_task: int | None = None
    gpus_per_node: int = 0
    # For each node. 0: not stated.
    memory_mb: int = 0
    partition: str = ""
    account: str = ""
    user: str = ""
    submit_host: str = ""
    # Seconds from the script's start.
    time_limit: int | None = None
    # Slurm's patterns, such as slurm-%j.out, below workdir. No output: the log alone. No error: as output.
    output: str = ""
    error: str = ""
    append: bool = False
    input: str = ""
    # Slurm's --signal: its number, how many seconds before the limit, and B: (the script, not the ranks).
    signal: int = 0
    signal_seconds: int = 60
    signal_script: bool = False
    # An array's indexes. The job's ID is then the array's, until of_task.
    array: str = ""
    array_id: int = 0
    array_index: int = 0
    # An allocation that ends with its first exec, as for salloc.
    single_use: bool = False
    # For a job whose account may submit jobs: the site file's text, its --image, and whether the script does.
    site: str = ""
    image: str = ""
    needs_client: bool = False

    def of_task(self, index: int) -> "Batch":
        own = indexes.job_id(self.job_id, self.array, index)
        return self._replace(job_id=own, array_id=self.job_id, array_index=index)

    def pattern_values(self) -> dict[str, str | int]:
        """For slurm_syntax.file_name, as the script's own output has them."""
        index = self.array_index if self.array_id else _NO_ARRAY_INDEX
        of_array = {"A": self.array_id or self.job_id, "a": index, "b": index % 10}
        of_job = {"j": self.job_id, "J": self.job_id, "n": 0, "t": 0}
        return {**of_array, **of_job, "s": "batch", "x": self.job_name, "u": self.user}

    @property
    def title(self) -> str:
        """What Slurm's commands call the job."""
        return f"{self.array_id}_{self.array_index}" if self.array_id else str(self.job_id)


def encode(batch: Batch) -> str:
    """Holds no dollar sign, so the kubelet expands nothing in it. Raises ValueError past MAX_BYTES."""
    defaults = Batch._field_defaults
    given = {key: value for key, value in batch._asdict().items() if defaults[key] != value}
    text = _dump(given)
    if len(text) > MAX_BYTES // 8:
        # Every pod's spec holds a copy. A short script stays readable there.
        packed = zlib.compress(given.pop("script", "").encode(errors="surrogateescape"))
        text = _dump({**given, "packed": binascii.b2a_base64(packed, newline=False).decode()})
    if len(text) > MAX_BYTES:
        raise ValueError(
            f"the script takes {len(text)} bytes when compressed, and the limit is {MAX_BYTES}. "
            "Move its bulk to a file in the submit folder"
        )
    return text


def _dump(fields: dict[str, object]) -> str:
    return json.dumps({"version": VERSION, **fields}, separators=(",", ":")).replace("$", "\\u0024")


def decode(text: str) -> Batch:
    """Raises ValueError."""
    data = json.loads(text)
    version = data.get("version") if isinstance(data, dict) else None
    if version != VERSION:
        raise ValueError(
            f"it is in format {version} and this agent reads format {VERSION}; "
            "use the same version of mpibootstrap for the client and the controller"
        )
    if "packed" in data:
        try:
            data["script"] = zlib.decompress(binascii.a2b_base64(data["packed"])).decode(
                errors="surrogateescape"
            )
        except zlib.error as error:
            raise ValueError(f"its script is damaged ({error})") from None
    return Batch(**{key: value for key, value in data.items() if key in Batch._fields})
