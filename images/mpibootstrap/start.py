"""What bin/mpibootstrap runs in the bundled Python."""

import gc
import marshal
import os
import sys
from _frozen_importlib import ModuleSpec


class ModuleFile:
    """Imports from a file that module_files.py wrote, with no search and nothing to unpack."""

    def __init__(self, path):
        self._path = path
        with open(path, "rb", buffering=0) as file:
            size = int.from_bytes(file.read(4), "little")
            self._index, self._start = marshal.loads(file.read(size)) if size else {}, 4 + size

    def find_spec(self, name, path=None, target=None):
        if name not in self._index:
            return None
        origin, folders, *place = self._index[name]
        spec = ModuleSpec(name, self, origin=origin, loader_state=place)
        spec.submodule_search_locations, spec.has_location = folders, True
        return spec

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        offset, size = module.__spec__.loader_state
        # Not kept open, since some of the agent's modes close every descriptor.
        with open(self._path, "rb", buffering=0) as file:
            code = marshal.loads(os.pread(file.fileno(), size, self._start + offset))
        exec(code, module.__dict__)


# In the C locale Python sets LC_CTYPE for itself, and -I disables the switch against that.
# The user's program must not inherit it.
if "LC_CTYPE" in os.environ:
    with open("/proc/self/environ", "rb") as file:
        given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
    if given:
        os.environb[b"LC_CTYPE"] = given[0].partition(b"=")[2]
    else:
        del os.environ["LC_CTYPE"]

if sys.argv[1:2] == ["agent"]:
    # Imports make many objects and almost no garbage.
    gc.set_threshold(50_000)
_FILES = ("/opt/mpibootstrap/python/modules", "/opt/mpibootstrap/launcher/modules")
sys.meta_path[:0] = [ModuleFile(path) for path in _FILES if os.path.exists(path)]

from mpibootstrap.cli.main import main  # noqa: E402

sys.argv[0] = "mpibootstrap"
sys.exit(main())
