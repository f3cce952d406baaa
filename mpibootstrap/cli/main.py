"""The entry point. It imports only the command that was asked for."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["agent"]:
        # Every pod starts through here, so not even argparse is loaded first.
        from mpibootstrap.cli.agent import main as agent

        sys.exit(agent(sys.argv[2:]))

    from mpibootstrap.cli.dispatch import dispatch

    sys.exit(dispatch(sys.argv[1:]))
