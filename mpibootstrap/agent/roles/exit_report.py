"""How the job ended, from all that the launcher saw. Pure."""

import re
import signal
from collections.abc import Sequence
from typing import Any, NamedTuple

from mpibootstrap.agent.mpi import faults, mpirun_output
from mpibootstrap.protocol import batch, mpi_names, reasons, slurm_syntax
from mpibootstrap.protocol.control import Finished, Usage
from mpibootstrap.protocol.report import Report

_MPI_PROGRAMS = re.compile(rf"\b({mpi_names.MPIRUN}|{mpi_names.DAEMON})\b[^\n]*(not found|No such file)")
_PRTE_LOST = re.compile(
    rf"PRTE has lost communication with a remote daemon\.\s+HNP daemon *: \[({mpi_names.PRTE_RUN})"
)
_STACKS_IN_REPORT = 1200


class RunFacts(NamedTuple):
    hosts: list[str]
    slots: list[int]
    # The command's, negative for a signal.
    code: int
    output: str
    usage: dict[int, Usage]
    # Ranks and daemons that failed shortly before the end, earliest first.
    faults: list[Report]
    # The command is mpirun itself, so no script can have dealt with a fault.
    direct: bool = False
    # We killed an mpirun that kept waiting after a fault.
    killed_mpirun: bool = False
    # A SIGTERM or a lost peer, and whether it cut ranks short.
    interruption: Report | None = None
    ranks_interrupted: bool = False
    strict: bool = False
    # Whose code and output these are, where the command ran on every node.
    member: int | None = None
    elastic: bool = False
    # The command, and whether it is a script or a shell, which may have called mpirun in any way.
    argv: Sequence[str] = ()
    script: bool = False
    # For a command that started no mpirun.
    other_fix: str = ""
    # Open MPI 5's names for the runs of mpirun that started a daemon.
    prte_runs: Sequence[str] = ()


def first_real_failure(results: dict[int, Finished]) -> int:
    """The first member whose failure is no mere echo of another node's."""
    failed = [member for member, result in results.items() if result.code]
    own = [member for member in failed if not re.search(mpi_names.PEER_DIED, results[member].output)]
    return (own or failed or sorted(results))[0]


def decide(facts: RunFacts) -> tuple[int, Report]:
    """The launcher's exit code and report."""
    code = faults.shell_code(facts.code)
    output = faults.last_lines(facts.output)
    if facts.interruption:
        if facts.interruption.reason == reasons.PEER_LOST:
            code = 1
        elif facts.interruption.reason in (reasons.TIME_LIMIT, reasons.STALLED):
            code = batch.TIME_LIMIT_CODE
        elif (
            facts.ranks_interrupted
            or facts.interruption.member
            or facts.interruption.reason in (reasons.REQUEUED, reasons.CANCELLED)
        ):
            # Whatever mpirun says, the work is not done.
            code = 128 + signal.SIGTERM
        return code, facts.interruption._replace(output=facts.interruption.output or output)
    if code == 0 and not _zero_hides_fault(facts):
        warning = "" if facts.elastic else _idle_warning(facts)
        if warning and facts.strict:
            return 1, Report(reasons.NOT_DISTRIBUTED, warning, output=output, warning=warning)
        return 0, Report(reasons.COMPLETED, warning=f"{_memory_warning(facts)} {warning}".strip())
    cause = _first_cause(facts)
    # torchrun exits 1 whatever its rank's code was.
    through_torchrun = facts.member is not None and code == 1 and cause.reason == reasons.RANK_FAILED
    if code == 0 or through_torchrun or (facts.killed_mpirun and code == 128 + signal.SIGKILL):
        code = cause.exit_code or (128 + cause.signal if cause.signal else 1)
    return code, cause._replace(output=output)


def time_limit(seconds: int) -> Report:
    message = f"the job reached its time limit of {slurm_syntax.clock(seconds)}. Ask for more with --time."
    return Report(reasons.TIME_LIMIT, message)


def with_stacks(cause: Report, headlines: str, text: str) -> Report:
    """A report that is too long loses the start of its output, and there the odd ranks are."""
    stalled = cause.reason == reasons.STALLED and headlines
    message = f"{cause.message}: {headlines}" if stalled else cause.message
    return cause._replace(message=message, output=text[:_STACKS_IN_REPORT].rpartition("\n")[0])


def in_own_words(cause: Report, words: Sequence[tuple[int, Sequence[Any]]], hosts: list[str]) -> Report:
    """The failed rank's own last lines. If they only tell of a lost peer, the rank that raised is the cause.

    words: a member, with a rank of its, the time at which that raised an exception, and its last output.
    """
    member, own = next(((member, each[2]) for member, each in words if each[0] == cause.rank), (None, ""))
    raised = [
        (each[1], member, each[0], each[2]) for member, each in words if each[1] and each[0] != cause.rank
    ]
    if raised and re.search(mpi_names.PEER_DIED, own):
        _, member, rank, own = min(raised)
        cause = Report(cause.reason, f"rank {rank} raised an exception on {hosts[member]}", member, rank, 1)
    return cause._replace(output=faults.last_lines(own, 40) or cause.output)


def _memory_warning(facts: RunFacts) -> str:
    starved = [facts.hosts[member] for member, usage in sorted(facts.usage.items()) if usage.out_of_memory]
    advice = "though the command exited 0. Check its results, and raise the memory limit."
    return f"{reasons.MEMORY_WARNING} on {', '.join(starved[:3])}, {advice}" if starved else ""


def _zero_hides_fault(facts: RunFacts) -> bool:
    """Whether a 0 hides a fault. A script may deal with a failed mpirun, but not with one that exited 0."""
    lost_by_open_mpi_5 = any("prted" in fault.message for fault in facts.faults)
    # The command may have printed an old log, so the message must name an mpirun of this job.
    lost_by_open_mpi_5 |= any(run in facts.prte_runs for run in _PRTE_LOST.findall(facts.output))
    return lost_by_open_mpi_5 or (facts.direct and bool(facts.faults))


def _first_cause(facts: RunFacts) -> Report:
    printed = mpirun_output.fault_in(facts.output, facts.hosts, facts.code)
    victims = [*map(int, mpirun_output.ABORTED_FOR_PEER.findall(facts.output))]
    if printed and printed.rank in victims:
        exits = (each for usage in facts.usage.values() for each in reversed(usage.exits))
        # mpirun itself ends the other ranks with these signals.
        own = (
            each
            for each in exits
            if each[0] not in victims and -each[1] not in (signal.SIGTERM, signal.SIGKILL)
        )
        printed = next((faults.rank_ended(*each) for each in own), printed)
    # Hydra clears up with SIGKILL, so such a death may only follow from another.
    specific = [fault for fault in facts.faults if fault.signal != signal.SIGKILL or fault.rank is None]
    cause = next(iter(specific), None) or printed or next(iter(facts.faults), None)
    if printed and (printed.reason == reasons.PROGRAM_NOT_FOUND or "working folder" in printed.message):
        cause = printed
    if facts.member is not None:
        cause = (cause or faults.ended(reasons.COMMAND_FAILED, "the command", facts.code))._replace(
            member=facts.member
        )
    if cause and cause.member is None and cause.rank is not None:
        homes = [member for member, usage in facts.usage.items() if str(cause.rank) in usage.ranks]
        cause = cause._replace(member=homes[0] if len(homes) == 1 else None)

    starved = [member for member, usage in sorted(facts.usage.items()) if usage.out_of_memory]
    if starved:
        return _out_of_memory(facts, starved, cause)
    if missing := _missing_program(facts):
        return missing
    if cause is None:
        return faults.ended(reasons.COMMAND_FAILED, "the command", facts.code)
    where = "" if cause.member is None or cause.message.endswith(".") else f" on {facts.hosts[cause.member]}"
    stuck = ", and mpirun kept waiting, so it was stopped" if facts.killed_mpirun else ""
    return cause._replace(message=f"{cause.message}{where}{stuck}")


def _out_of_memory(facts: RunFacts, starved: list[int], cause: Report | None) -> Report:
    candidates = [cause, *facts.faults] if cause else []
    killed = next(
        (each for each in candidates if each.member in starved and each.signal == signal.SIGKILL), None
    )
    member = killed.member if killed and killed.member is not None else starved[0]
    rank = killed.rank if killed else None
    who = "a process" if rank is None else f"rank {rank}"
    message = f"{who} on {facts.hosts[member]} was killed for lack of memory. Raise the pod's memory limit."
    return Report(reasons.OUT_OF_MEMORY, message, member, rank, signal=int(signal.SIGKILL))


def _missing_program(facts: RunFacts) -> Report | None:
    lacking = [member for member, usage in sorted(facts.usage.items()) if not usage.has_mpi]
    if lacking and (match := _MPI_PROGRAMS.search(facts.output)):
        return faults.no_mpi(match[1], facts.hosts[lacking[0]], lacking[0])
    if facts.code == 127 and (match := re.search(r"(\S+): (command )?not found", facts.output)):
        message = f"{match[1]} was not found. Check the command and the image's PATH."
        return Report(reasons.PROGRAM_NOT_FOUND, message, exit_code=127)
    return None


def _idle_warning(facts: RunFacts) -> str:
    any_ranks = any(usage.ranks for usage in facts.usage.values())
    # Beside real ranks, a plain ssh is most likely a script's check that the pod is up.
    idle = [
        facts.hosts[member]
        for member, usage in sorted(facts.usage.items())
        if member and not (usage.ranks if any_ranks else usage.ran_commands)
    ]
    if not idle:
        return ""
    listed = ", ".join(idle[:3]) + (f" and {len(idle) - 3} more" if len(idle) > 3 else "")
    return f"{len(idle)} of {sum(map(bool, facts.slots))} pods ran nothing ({listed}). {_why_idle(facts)}"


def _why_idle(facts: RunFacts) -> str:
    """Advice only where the command's own words show that it applies."""
    total = sum(facts.slots)
    started = len({rank for usage in facts.usage.values() for rank in usage.ranks})
    if facts.direct and 0 < started < total and {"-n", "-np", "--np"} & {*facts.argv}:
        return f"mpirun started {started} of {total} possible ranks. Leave out -n, or ask for fewer nodes."
    if 0 < started < total:
        return f"The job started {started} of {total} possible ranks. If that is meant, ask for fewer nodes."
    if started:
        return "All ranks ran on other pods. Check the flags that place them, such as --host and --map-by."
    if facts.direct or facts.script or re.search(mpi_names.LAUNCHER, " ".join(facts.argv)):
        fix = "Only srun, ssh and mpirun reach them, and mpirun needs the variables that sudo or env -i drop."
    else:
        fix = "Put mpirun in front of the program."
    return f"The command started no rank on any peer. {fix} {facts.other_fix}".rstrip()
