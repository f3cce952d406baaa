"""The launcher: gathers the workers, starts the user's command, and lets the workers go at the end."""

from collections.abc import Callable

from mpibootstrap.agent import runfolder
from mpibootstrap.agent.crew import Crew
from mpibootstrap.agent.failure import AgentFailure
from mpibootstrap.agent.host import STOP_SECONDS, Host
from mpibootstrap.protocol import layout
from mpibootstrap.protocol.report import Report


def launch(host: Host, hooked: bool, record: Callable[[Report], None]) -> tuple[int, Report]:
    crew = Crew(host)
    code = 1
    try:
        crew.assemble()
        if hooked and host.slots and (preload := crew.preload()):
            # The hook hid the image's own LD_PRELOAD. A worker from the same template still has it.
            host.variables.setdefault("LD_PRELOAD", preload)
        crew.introduce()
        crew.await_ready()
        runfolder.write(f"{host.folder.path}/{layout.STARTED_MARKER}", "", 0o644)
        command = host.start()
        if host.settings.on_every_node:
            crew.tell("run")
        # Only now, so that the command does not wait for psutil.
        from mpibootstrap.agent.supervision import Supervision

        code, result = Supervision(host, crew, command, record).finish()
        # Before anything that takes time: the kubelet's SIGKILL may be near.
        record(result)
        return code, result
    except AgentFailure as failure:
        code = failure.code
        raise
    finally:
        crew.dismiss(code)
        host.drain.finish(STOP_SECONDS)
