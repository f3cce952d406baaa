"""The entry point. It imports only the command that was asked for."""

import os
import sys


def main() -> None:
    if os.getpid() == 1:
        from mpibootstrap import sigterm

        sigterm.hold()
    if sys.argv[1:2] == ["agent"]:
        # Every pod starts through here, so not even argparse is loaded first.
        from mpibootstrap.cli.commands.agent import main as agent

        sys.exit(agent(sys.argv[2:]))

    import gc

    # Imports and JSON make many objects and few cycles.
    gc.set_threshold(10_000)

    from mpibootstrap.cli.dispatch import dispatch

    code = dispatch(sys.argv[1:])
    # Or the interpreter would walk them all several times on its way out.
    gc.freeze()
    sys.exit(code)
