"""The messages between a launcher and its workers: JSON, a line each.

The two images may hold different agents, so a reader ignores kinds and fields that it does not know.
A launcher of 0.1.0 fails on an unknown field inside "usage", so newer ones stand beside it.
"""

import enum
import json
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

from mpibootstrap.protocol.report import Report

VERSION = 1


class Simple(enum.Enum):
    """The messages that have no fields."""

    # To a worker: this connection is your launcher's; start the command; end your ranks; send your Usage.
    CLAIM, RUN, DRAIN, ACCOUNT = "claim", "run", "drain", "account"
    # To the launcher: I have the Peers; I got SIGTERM.
    READY, TERMINATING = "ready", "terminating"


class Hello(NamedTuple):
    """A worker's first line on each connection."""

    # Its settings' hosts and service.
    job: list[str]
    index: int  # type: ignore[assignment]
    slots: int
    user: str
    preload: str | None
    version: int = VERSION


class Peers(NamedTuple):
    # Each one's member, address, port, slots and user.
    peers: list[tuple[int, str, int, int, str]]


class Attempt(NamedTuple):
    """Comes before the Peers, in pods that outlast an attempt."""

    number: int


class Fault(NamedTuple):
    """A rank or a daemon that failed."""

    report: Report
    # The process on the launcher that started its daemon, where that is known.
    step: int | None


class Finished(NamedTuple):
    """How one member's command ended."""

    code: int
    output: str
    # Why it could not be started.
    refusal: Report | None = None


class Drained(NamedTuple):
    done: bool
    found_ranks: bool


class Usage(NamedTuple):
    """What one member says of itself at the end."""

    ranks: list[str]
    ran_commands: bool
    out_of_memory: bool
    has_mpi: bool
    # The latest ranks of Open MPI 5 that ended badly here, each with its code.
    exits: Sequence[Sequence[int]] = ()


class Over(NamedTuple):
    code: int


class Ask(NamedTuple):
    """A question about a running pod. agent/inspection/inspector.py has the topics."""

    number: int
    topic: str
    detail: Any


class Answer(NamedTuple):
    number: int
    body: Any


Message = Simple | Hello | Attempt | Peers | Fault | Finished | Drained | Usage | Over | Ask | Answer
HELLO_START = b'{"kind": "hello"'

_KINDS: dict[str, Any] = {each.__name__.lower(): each for each in get_args(Message) if each is not Simple}


def encode(message: Message) -> bytes:
    if isinstance(message, Simple):
        return json.dumps({"kind": message.value}).encode() + b"\n"
    fields = message._asdict()
    if isinstance(message, Usage):
        fields = {"exits": fields.pop("exits"), "usage": fields}
    return json.dumps({"kind": type(message).__name__.lower(), **fields}).encode() + b"\n"


def decode(line: bytes) -> Message | None:
    """None for a kind of a later release. Raises ValueError."""
    try:
        given = json.loads(line)
        if not (shape := _KINDS.get(given["kind"])):
            return next((each for each in Simple if each.value == given["kind"]), None)
        if shape is Hello and given.get("version") != VERSION:
            raise ValueError("its agent is of another release. Give all pods the same one")
        fields = {
            name: value for name, value in (given | given.get("usage", {})).items() if name in shape._fields
        }
        reports = {name: Report(*fields[name]) for name in ("report", "refusal") if fields.get(name)}
        message: Message = shape(**fields | reports)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"its agent sent a message that cannot be read ({error!r})") from None
    return message
