"""Each rank of a task on a cluster: `python3 -m mpibootstrap.flyte.rank`, then Flyte's own command."""

import fcntl
import os
import sys
import traceback

from flytekit.bin import entrypoint
from flytekit.tools.fast_registration import download_distribution

from mpibootstrap.flyte import jobs


def main(command: list[str]) -> None:
    os.environ[jobs.RANK_VARIABLE] = "1"
    arguments = _unpack_code(command) if command[0] == "pyflyte-fast-execute" else command[1:]
    try:
        entrypoint.execute_task_cmd.main(arguments, standalone_mode=False)
    except BaseException as error:
        if not isinstance(error, SystemExit):
            traceback.print_exc()
        elif not error.code:
            return
        # An orderly exit would wait in MPI_Finalize for ranks that wait for us.
        os._exit(1)


def _unpack_code(command: list[str]) -> list[str]:
    """In place of pyflyte-fast-execute, with which a pod's ranks would unpack over each other's imports."""
    end = command.index("--")
    options = dict(zip(command[1:end:2], command[2:end:2], strict=True))
    archive, folder = options["--additional-distribution"], options.get("--dest-dir") or os.getcwd()
    folder = os.path.realpath(os.path.expanduser(folder))
    with open(f"{os.environ['MPIBOOTSTRAP_RUN_DIR']}/flyte-code", "a") as done:
        fcntl.flock(done, fcntl.LOCK_EX)
        if not os.fstat(done.fileno()).st_size:
            download_distribution(archive, folder)
            done.write(archive)
    sys.path.insert(0, folder)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), folder]))
    return ["--dynamic-addl-distro", archive, "--dynamic-dest-dir", folder, *command[end + 2 :]]


if __name__ == "__main__":
    main(sys.argv[1:])
