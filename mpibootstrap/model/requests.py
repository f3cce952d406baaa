"""What clients ask of the controller, or note about a job, in its annotations.

Most hold the job's UID, so that they mean nothing on a job that is made from this one's manifest.
"""

import contextlib
import hashlib
from typing import NamedTuple

from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import indexes

CANCEL = "mpibootstrap.dev/cancel"
# The UID, a space, and the indexes of an array's tasks.
CANCEL_TASKS = "mpibootstrap.dev/cancel-tasks"
UPLOADED = "mpibootstrap.dev/uploaded"
# Its value for a job that works in the folder of the array or the job that made it.
NO_UPLOAD = "not-needed"
# A digest of the outputs that the last whole fetch brought.
FETCHED = "mpibootstrap.dev/fetched"
# Each client that moves files has one annotation below this, and keeps changing its value.
TRANSFER_PREFIX = "transfer.mpibootstrap.dev/"
# With no change for this long, the clients count as gone.
TRANSFER_SECONDS = 120
# On a job that exists only for the sake of its transfer pod. Lists leave it out.
HELPER = "mpibootstrap.dev/helper"
# Set when the job is made: its client will read the output from the agents, which then wait for it.
FOLLOWED = "mpibootstrap.dev/followed"
# The login name of whoever submitted it. Anyone can set it, so it only serves to filter lists.
USER = "mpibootstrap.dev/user"


class Requests(NamedTuple):
    cancel: bool = False
    uploaded: bool = False
    # A digest of the transfers' annotations. Empty where there are none.
    transfers: str = ""
    cancel_tasks: frozenset[int] = frozenset()


def of(meta: Json) -> Requests:
    notes, uid = meta.get("annotations", {}), meta["uid"]
    transfers = sorted(each for each in notes.items() if each[0].startswith(TRANSFER_PREFIX))
    digest = hashlib.sha256(ascii(transfers).encode()).hexdigest()[:16] if transfers else ""
    tasks = frozenset[int]()
    with contextlib.suppress(ValueError):
        tasks = indexes.parse(notes.get(CANCEL_TASKS, "").partition(f"{uid} ")[2])
    return Requests(notes.get(CANCEL) == uid, notes.get(UPLOADED) in (uid, NO_UPLOAD), digest, tasks)
