"""mpibootstrap agent --files: the private modes that the store's pod and the client's exec run."""

import os

from mpibootstrap.agent.failure import AgentFailure
from mpibootstrap.agent.files import hooks
from mpibootstrap.protocol import layout, store


def main(arguments: list[str]) -> int:
    mode, *rest = arguments or [""]
    if mode in ("serve", "relay"):
        from mpibootstrap.agent.files import server

        return server.serve(rest[0], "--durable" in rest) if mode == "serve" else server.relay()
    if mode not in ("pull", "save"):
        raise AgentFailure("--files takes serve, relay, pull or save.", code=2)
    from mpibootstrap.agent.files.replica import Replica

    # A pod that has not got this far will pull by itself, and has nothing to save.
    if os.path.exists(hooks.state_file(layout.RUN_DIR)):
        replica = Replica(hooks.state_file(layout.RUN_DIR))
        replica.pull() if mode == "pull" else replica.save()
    print(store.DONE)
    return 0
