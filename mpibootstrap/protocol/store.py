"""Names and settings that the controller, the store and the agents of a job with files must all know."""

import json
from typing import NamedTuple

VERSION = 1
VARIABLE = "MPIBOOTSTRAP_FILES"
PORT = 2223
# The job's key and its certificate, which both ends of a connection show and demand.
KEY_DIR = "/etc/mpibootstrap/files"
KEY_FILE = "key.pem"
DATA_DIR = "/store"
SOCKET_DIR = "/run/store"
# Added to each pod's grace period, so that ranks which use all of theirs still get their files saved.
SAVE_SECONDS = 30
# Ends a pull or a save, since an exec's exit code alone does not prove that it ran to its end.
DONE = "files done"


class Access(NamedTuple):
    """What a pod is told in VARIABLE."""

    path: str
    # The store's address when the pod was made, then the DNS name of a store that can be made again.
    hosts: list[str]
    port: int = PORT
    key_file: str = f"{KEY_DIR}/{KEY_FILE}"


def encode(access: Access) -> str:
    return json.dumps({"version": VERSION, **access._asdict()}, separators=(",", ":"))


def decode(text: str) -> Access:
    """Raises ValueError."""
    data = json.loads(text)
    if not isinstance(data, dict) or data.get("version") != VERSION or not {"path", "hosts"} <= data.keys():
        raise ValueError(f"they are not in format {VERSION}")
    return Access(**{key: value for key, value in data.items() if key in Access._fields})
