"""What every member does, launcher or worker: serve ssh, learn its peers, and account for its ranks."""

import contextlib
import os
import re
import shlex
import socket
from collections.abc import Callable, Sequence

from mpibootstrap.agent.container import pod, runfolder, shell_setup
from mpibootstrap.agent.container.runfolder import JobState, RunFolder
from mpibootstrap.agent.control.peers import Peer, aliases, short
from mpibootstrap.agent.errors import AgentError
from mpibootstrap.agent.filesync import ssh_hooks
from mpibootstrap.agent.inspection.inspector import Inspector
from mpibootstrap.agent.mpi import faults, implementations
from mpibootstrap.agent.output import rank_start
from mpibootstrap.agent.process import binaries, inherited
from mpibootstrap.agent.process.command import Command
from mpibootstrap.agent.process.events import Event, Events, Exited, Message
from mpibootstrap.agent.roles import launch_modes
from mpibootstrap.agent.ssh import account, config_files, environment, sshd
from mpibootstrap.agent.ssh.environment import Variables
from mpibootstrap.agent.ssh.setup import install
from mpibootstrap.protocol import batch, hostlist, layout, mpi_names, reasons
from mpibootstrap.protocol.control import Fault, Usage
from mpibootstrap.protocol.report import Report
from mpibootstrap.protocol.settings import Settings

# After a fault or a lost connection no checkpoint can complete, so ranks get only this long.
STOP_SECONDS = 5
POLL_SECONDS = 0.1
# Under Yama, it lets py-spy and eu-stack trace a rank although they are not its ancestors.
_TRACEABLE = "lib/libmpibootstrap-traceable.so"


class Host:
    def __init__(
        self,
        settings: Settings,
        given: Variables,
        command: Sequence[str],
        events: Events,
        inspector: Inspector,
    ) -> None:
        self.inspector = inspector
        self.settings = settings
        self.events = events
        self.argv = command
        self._environment: Variables = {}
        self.folder = RunFolder(settings.run_dir)
        self.variables = environment.for_user(given)
        self.variables.setdefault("PATH", binaries.DEFAULT_PATH)
        self.address = given.get(layout.ADDRESS_VARIABLE, "")
        self.account = install(self.folder, settings.keys_dir)
        self.mpi = implementations.detect(
            command if settings.launch == "Command" else [], self.variables["PATH"]
        )
        self._cpus = pod.cpus(settings.cpus, given)
        self.slots = pod.slots(settings, self._cpus)
        if batch.VARIABLE in self.variables:
            from mpibootstrap.agent.batch import node_setup

            self.slots = node_setup.whole_node(self.variables) or self.slots
        self._memory_kills = pod.memory_kills()

        resolv_conf, etc_hosts = runfolder.read("/etc/resolv.conf"), runfolder.read("/etc/hosts")
        self.domain = (
            pod.service_domain(settings.service, resolv_conf, etc_hosts) if settings.service else None
        )
        suffix = f".{self.domain or settings.service}" if settings.service else ""
        self.names = [name + suffix for name in hostlist.expand(settings.hosts)]

        spare = settings.max_nodes - settings.min_nodes
        self.least_members = len(self.names) - spare
        self.port = 0

    def listen(self, probed_ports: Sequence[int]) -> None:
        """The probed ports are for probes and wait loops, and the job can do without them."""
        listeners = [sshd.listen(self.address, self.settings.port, self.settings.port_count)]
        self.port = listeners[0].getsockname()[1]
        for port in probed_ports:
            with contextlib.suppress(AgentError):
                listeners.append(sshd.listen("", port, 1))
        for listener in listeners:
            sshd.serve(listener, self.folder.sshd_config, self.account.server)

    def begin_attempt(self, attempt: int) -> None:
        """In a pod that outlasts an attempt, the settings have only the first one's number."""
        if self.settings.reused:
            self.settings = self.settings._replace(attempt=attempt)
            self.variables[layout.ATTEMPT_VARIABLE] = str(attempt)
            self._memory_kills = pod.memory_kills()
            self.inspector.begin_attempt(attempt)

    def termination(self, member: int) -> Report:
        return Report(reasons.TERMINATED, f"{self.label(member)} was told to stop", member)

    def label(self, member: int) -> str:
        return short(self.names[member])

    def join(self, peers: list[Peer]) -> None:
        """Writes all that depends on the peers. In an elastic job, again at each change."""
        if is_batch := batch.VARIABLE in self.variables:
            from mpibootstrap.agent.batch import node_setup

            peers, cpus = node_setup.sized(peers, self._cpus, self.variables)
        own = next(peer for peer in peers if peer.member == self.settings.index)
        address = own.address
        interface, only_interface = pod.interface(address)
        threads = max(1, int((pod.cpu_quota() or self._cpus) / self.slots)) if self.slots else None
        place = implementations.NodeFacts(
            hostfiles=self._write_hostfiles(peers),
            bin_dir=self.folder.bin,
            slots=peers[-1].slots,
            threads=threads,
            # Hydra cannot call back to an interface's IPv6 address.
            interface=None if ":" in address else interface,
            only_interface=only_interface,
            owns_cores=pod.owns_cores(self._cpus),
            may_trace=pod.may_trace(),
        )
        variables = {
            **account.stand_ins(),
            **self.variables,
            **implementations.defaults(place, implementations.configured(self.mpi, self.variables)),
            **launch_modes.variables(self.settings, peers, own, self.variables),
            **self._scratch(),
            "PATH": f"{self.folder.bin}:{self.variables['PATH']}",
            environment.RUN_DIR_VARIABLE: self.folder.path,
            "MPIBOOTSTRAP_HOSTFILE": self.settings.hostfile,
            "MPIBOOTSTRAP_INDEX": str(self.settings.index),
            layout.ADDRESS_VARIABLE: address,
        }
        if is_batch:
            variables = node_setup.prepare(self.folder, self.settings, peers, cpus, variables)
        elif self.slots:
            shell_setup.add_nproc(
                self.folder, max(self.slots, int(pod.cpu_quota() or self._cpus)), self.variables["PATH"]
            )
        variables |= self._for_inspection(variables)
        if self.settings.worker_line:
            # As under Kubeflow's own operator.
            variables[environment.ANY_FOLDER_VARIABLE] = os.getcwd()
        shell_setup.add_profile(self.folder, variables, self.variables)
        config = config_files.client(self.folder.private, peers, self.settings.pinned)
        runfolder.write(self.folder.ssh_config, config)
        logins = {
            name: (peer.port, peer.user)
            for peer, names in zip(peers, aliases(peers), strict=True)
            for name in names
        }
        always = environment.mpi_settings(self.variables) if self.settings.index == 0 else []
        of_pod = self.settings.pod_variables
        offered = [] if of_pod is None else environment.offered(self.variables, of_pod)
        self.folder.save(
            JobState(
                variables,
                always,
                os.getcwd(),
                address,
                self.account.client,
                logins,
                inherited.of(os.getpid()),
                [*self.variables],
                offered,
            )
        )
        self._environment = variables

    def _for_inspection(self, variables: Variables) -> Variables:
        added = {}
        if pod.ptrace_scope() == 1 and not pod.may_trace() and (library := binaries.bundled(_TRACEABLE)):
            added["LD_PRELOAD"] = f"{library}:{variables.get('LD_PRELOAD', '')}".rstrip(":")
        script = runfolder.read(f"{self.folder.path}/job_script")
        ours = self.settings.launch == "Torchrun" and self.argv[0].endswith(".py")
        # Only where torchrun is seen, since a script may use a variable of that name for itself.
        torchrun = ours or re.search(mpi_names.TORCHRUN, " ".join([*self.argv, script]))
        if torchrun and rank_start.PYTHON_VARIABLE not in variables:
            name = rank_start.PYTHON_PROGRAM
            self.folder.add_program(name, f'exec {shlex.join(binaries.agent())} --rank {name} "$@"\n')
            added[rank_start.PYTHON_VARIABLE] = f"{self.folder.bin}/{name}"
        return added

    def serve_exec(self, connection: socket.socket, streams: list[int], _: str) -> None:
        """In the folder and with the variables of a rank, if one runs here."""
        from mpibootstrap.agent.inspection import rank_processes
        from mpibootstrap.agent.process.process_tree import EXEC_MODE
        from mpibootstrap.agent.remote_exec import exec_socket

        variables = (self._environment or self.variables) | {"PWD": os.getcwd()}
        for rank in self.inspector.ranks()[:1]:
            variables |= rank_processes.users_variables(rank)
            with contextlib.suppress(OSError):
                variables["PWD"] = os.readlink(f"/proc/{rank.node.process.pid}/cwd")
        exec_socket.start_session([*binaries.agent(full=True), EXEC_MODE], variables, connection, streams)

    def start(self) -> Command:
        path, index = self._environment["PATH"], self.settings.index
        mpirun = self.mpi.launcher if self.mpi else None
        variables, front = self._environment, list[str]()
        elastic = self.settings.min_nodes and self.settings.launch == "Torchrun"
        if elastic and os.path.exists(ssh_hooks.state_file(self.folder.path)):
            from mpibootstrap.agent.filesync import elastic_rounds

            front, variables = elastic_rounds.wrap(self.argv, variables, self.folder.path)
        argv = launch_modes.command(
            self.settings, self.argv, path, mpirun, self.label(index), [*front, *binaries.agent(), "--rank"]
        )
        if re.search(f"(^|/){mpi_names.MPIRUN}$", argv[0]) and not binaries.which(argv[0], path):
            missing = faults.no_mpi(argv[0], self.label(index), index)
            raise AgentError(missing.message, missing.reason, code=127)
        write: Callable[[int, bytes], None] = self.inspector.log.write
        if self.settings.launch == "EveryNode" and rank_start.PYTHON_VARIABLE not in variables:
            write = self._as_rank(index)
        command = Command(argv, variables, write=write)
        self.inspector.command = command.pid
        return command

    def _as_rank(self, rank: int) -> Callable[[int, bytes], None]:
        noters = {stream: self.inspector.streams.noter(rank) for stream in (1, 2)}

        def write(stream: int, data: bytes) -> None:
            noters[stream](data)
            self.inspector.log.write(stream, data)

        return write

    def last_output(self, command: Command) -> str:
        """Of a command that has ended."""
        self.inspector.log.backlog.make_room()
        self.inspector.streams.settle()
        return command.output()

    def _write_hostfiles(self, peers: list[Peer]) -> dict[str, str]:
        paths = {
            family: f"{self.folder.path}/hostfile.{family}"
            for family in (implementations.OPEN_MPI, implementations.HYDRA)
        }
        main = self.settings.hostfile
        # A hostfile that the user mounted there is theirs.
        if not os.path.ismount(main) and os.access(os.path.dirname(main), os.W_OK):
            declared = implementations.HYDRA if self.settings.hydra_hostfile else implementations.OPEN_MPI
            paths[self.mpi.family if self.mpi else declared] = main
            script = implementations.discovery_script(peers, self.settings.bare_discovery)
            runfolder.write(f"{os.path.dirname(main)}/discover_hosts.sh", script, 0o755)
        for family, path in paths.items():
            runfolder.write(path, implementations.hostfile(family, peers), 0o644)
        return paths

    def _scratch(self) -> Variables:
        """Every MPI needs a temporary folder, and a read-only root has none."""
        if "TMPDIR" in self.variables or os.access("/tmp", os.W_OK):
            return {}
        os.makedirs(f"{self.folder.path}/tmp", exist_ok=True)
        return {"TMPDIR": f"{self.folder.path}/tmp"}

    def fault_in(self, event: Event | None) -> Fault | None:
        """A rank or an MPI daemon that failed in this pod."""
        match event:
            case Message(None, Fault(found, step)):
                return Fault(found._replace(member=self.settings.index), step)
            # Open MPI's daemon detaches and so becomes our child. mpirun may never notice its death.
            case Exited(_, name, code) if code < 0 and re.fullmatch(mpi_names.DAEMON_PROCESS, name):
                return Fault(faults.daemon_ended(name, code)._replace(member=self.settings.index), None)
        return None

    def usage(self) -> Usage:
        return Usage(
            ranks=sorted(set(runfolder.read(self.folder.ranks).split())),
            ran_commands=self.settings.on_every_node or os.path.exists(self.folder.commands),
            out_of_memory=pod.memory_kills() > self._memory_kills,
            has_mpi=self.mpi is not None,
            exits=[
                [*map(int, line.split())] for line in runfolder.read(self.folder.exits).splitlines()[-64:]
            ],
        )
