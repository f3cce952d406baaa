"""srun: places a step's tasks on the job's nodes, starts them, and exits with their code."""

import functools
import os
import resource
import shlex
import signal
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from mpibootstrap._version import VERSION
from mpibootstrap.agent.batch import allocation, variables
from mpibootstrap.agent.batch.allocation import Allocation, Node
from mpibootstrap.agent.container import runfolder
from mpibootstrap.agent.container.runfolder import RunFolder
from mpibootstrap.agent.errors import AgentError, Unsupported
from mpibootstrap.agent.filesync import ssh_hooks
from mpibootstrap.agent.mpi import implementations
from mpibootstrap.agent.process import binaries, executables
from mpibootstrap.agent.srun import flags, gpus, launch_commands, multi_prog, placement, reservations
from mpibootstrap.agent.srun.flags import Request
from mpibootstrap.agent.srun.placement import Share
from mpibootstrap.agent.srun.step import Step, complain
from mpibootstrap.agent.srun.task_io import Input, Outputs
from mpibootstrap.agent.srun.task_proxy import CALLBACK_VARIABLE
from mpibootstrap.agent.ssh.environment import Variables

_TASK_PROGRAM = "mpibootstrap-task"
_MPI_TYPES = "MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix"


def main(arguments: list[str]) -> int:
    _open_closed_streams()
    given, folder = runfolder.of_caller()
    try:
        chosen, argv = flags.split(arguments)
        if answer := _information(chosen):
            print(answer)
            return 0
        return _run(flags.request(chosen, argv, given), allocation.load(folder), folder, given)
    except Unsupported as error:
        return allocation.refuse(folder, f"srun: {error}")
    except (ValueError, AgentError) as error:
        complain(f"error: {str(error).removesuffix('.')}.")
        return 1
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _open_closed_streams() -> None:
    """After srun <&-, the next file that we open would be taken for the input."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _information(chosen: dict[str, str]) -> str:
    if "help" in chosen or "usage" in chosen:
        names = textwrap.fill(" ".join(f"--{name}" for name in flags.OBEYED), 100, break_on_hyphens=False)
        return f"usage: srun [FLAGS] COMMAND [ARGUMENT ...]\n\nThese work as in Slurm:\n{names}"
    if "version" in chosen:
        return f"srun of mpibootstrap {VERSION}"
    return _MPI_TYPES if chosen.get("mpi") == "list" else ""


def _with_terminal(request: Request, job: Allocation, given: Variables) -> NoReturn:
    """The first task takes our place, and so has our terminal."""
    names = [node.name for node in job.nodes]
    if (name := next(iter(request.required), names[0])) not in names:
        raise ValueError(f"{name} is no node of this job")
    own = variables.of_task(0, names.index(name), name, [0])
    if name == job.here:
        executables.execve(request.argv, given | own)
    line = shlex.join(["env", *map("=".join, own.items()), *request.argv])
    executables.execve(["ssh", "-t", name, f"cd {shlex.quote(os.getcwd())} && exec {line}"], given)


def _run(request: Request, job: Allocation, folder: RunFolder, given: Variables) -> int:
    if request.chdir:
        try:
            os.chdir(request.chdir)
        except OSError as error:
            raise ValueError(f"cannot change to {request.chdir}: {error.strerror}") from None
    if request.pty:
        _with_terminal(request, job, given)
    number, everywhere = _reserve(request, job, folder, given)
    nodes = [node for node, share in zip(job.nodes, everywhere, strict=True) if share.tasks]
    shares = [share for share in everywhere if share.tasks]
    ranks = placement.ranks([share.tasks for share in shares], request.cyclic)
    homes = [at for _, at in sorted((rank, at) for at, own in enumerate(ranks) for rank in own)]
    # As the shell shows it, through links.
    shown = given.get("PWD", "")
    workdir = shown if os.path.realpath(shown) == os.getcwd() and os.path.isabs(shown) else os.getcwd()
    commands = _task_commands(request, len(homes))

    if any(node.name != job.here for node in nodes):
        ssh_hooks.begin_step(folder.path)
    state = folder.load()
    of_pod = state.variables if state else {}
    given = flags.exported(request.export, given, of_pod)
    shared: dict[str, str | None] = {name: given.get(name) for name in launch_commands.RESTORED}
    shared |= variables.of_step(number, [node.name for node in nodes], [*map(len, ranks)], job.address)
    shared |= dict.fromkeys(launch_commands.FOR_REAL_SLURM)
    for name, value in (
        ("CPUS_PER_TASK", request.cpus_per_task),
        ("NTASKS_PER_NODE", request.tasks_per_node),
    ):
        if value:
            shared[f"SLURM_{name}"] = str(value)

    def order(rank: int) -> object:
        at = homes[rank]
        own = variables.of_task(rank, at, nodes[at].name, ranks[at])
        if given.get("OMP_NUM_THREADS", " ").endswith(" "):
            stated = request.cpus_per_task or job.batch.cpus_per_task
            own["OMP_NUM_THREADS"] = str(stated or max(1, nodes[at].cpus // shares[at].tasks))
        held = [*range(job.batch.gpus_per_node)] if shares[at].gpus is None else shares[at].gpus or []
        seen = gpus.of_task(request.gpus.binding, held, ranks[at].index(rank))
        return {
            "argv": commands[rank],
            "folder": workdir,
            "variables": {**shared, **own},
            "gpus": job.batch.gpus_per_node and [held, seen],
            "unbuffered": request.unbuffered,
            "grace_period": job.grace_period,
        }

    orders = [*map(order, range(len(homes)))]
    of_step: dict[str, str | int] = {**job.pattern_values(), "J": f"{job.batch.job_id}.{number}", "s": number}
    values: list[dict[str, str | int]] = [
        {**of_step, "t": rank, "n": at, "N": nodes[at].name} for rank, at in enumerate(homes)
    ]
    _allow_files(4 * len(homes) + 64)
    # The script's TMPDIR may be a folder of the old cluster.
    scratch = [each.get("TMPDIR") or "/tmp" for each in (given, of_pod)]
    streams = Input(request.input, values, scratch), Outputs(request, values)
    step = Step(request, [nodes[at].name for at in homes], job.address, job.grace_period, orders, streams)
    given = {name: value for name, value in given.items() if name not in launch_commands.FOR_REAL_SLURM}
    given[CALLBACK_VARIABLE] = step.callback
    hosts = f"{folder.private}/step-{number}.hosts"
    try:
        starters = _starters(request, nodes, ranks, job.here, folder, hosts, given)
        messages, writer = os.pipe()
        pids = [executables.start(argv, given, functools.partial(_spawn, given, writer)) for argv in starters]
        os.close(writer)
        return step.run(pids, messages)
    finally:
        if os.path.exists(hosts):
            os.unlink(hosts)


def _task_commands(request: Request, tasks: int) -> list[list[str]]:
    if not request.multi_prog:
        return [request.argv] * tasks
    try:
        with open(request.argv[0], encoding="utf-8-sig", errors="surrogateescape") as file:
            return multi_prog.commands(file.read(), tasks, request.argv[1:])
    except OSError as error:
        raise ValueError(f"--multi-prog: cannot read {request.argv[0]}: {error.strerror}") from None


def _reserve(
    request: Request, job: Allocation, folder: RunFolder, given: Variables
) -> tuple[int, list[Share]]:
    request, cpus = placement.with_defaults(request, job, given)

    def place(busy: list[Share]) -> list[Share] | None:
        return placement.shares(request, job.nodes, busy, cpus, job.batch.gpus_per_node)

    def on_wait() -> None:
        if not request.quiet:
            complain("waiting for other steps to free their CPUs or GPUs; --overlap would share them")

    return reservations.reserve(folder, len(job.nodes), place, on_wait)


def _starters(
    request: Request,
    nodes: list[Node],
    ranks: list[list[int]],
    here: str,
    folder: RunFolder,
    hosts: str,
    given: Variables,
) -> list[list[str]]:
    """Adds to the variables what the commands need."""
    tasks, program = sum(map(len, ranks)), f"{folder.bin}/{_TASK_PROGRAM}"
    mpi = implementations.detect([], given.get("PATH", binaries.DEFAULT_PATH))
    if not launch_commands.needs_mpirun([""] if request.multi_prog else request.argv, request.mpi):
        mpi = None
    if mpi and {"OMPI_COMM_WORLD_RANK", "PMI_RANK"} & given.keys():
        # No mpirun can start inside another's rank.
        complain("warning: these tasks form no MPI world. For that, give the srun around them --mpi=none")
    elif mpi:
        runfolder.write(hosts, launch_commands.hostfile(mpi, nodes, ranks, request.cyclic))
        argv, more = launch_commands.mpirun(mpi, hosts, tasks, request.cyclic, program)
        given |= more
        return [argv]
    return [
        [*([] if node.name == here else [f"{folder.bin}/ssh", node.full_name]), program, *map(str, own)]
        for node, own in zip(nodes, ranks, strict=True)
    ]


def _spawn(given: Variables, output: int, path: str, argv: Sequence[str]) -> int:
    """In a group of its own, so that a signal reaches the tasks once, through us."""
    actions = [(os.POSIX_SPAWN_DUP2, output, stream) for stream in (1, 2)]
    no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
    return os.posix_spawn(
        path,
        list(argv),
        given,
        file_actions=[no_input, *actions],
        setpgroup=0,
        setsigdef=binaries.IGNORED_BY_PYTHON,
    )


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard), hard))
