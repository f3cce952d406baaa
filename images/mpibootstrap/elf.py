"""Make programs and libraries use the bundle's loader and libraries, never those of the image around it."""

import re
import subprocess
import sys
from pathlib import Path


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def loader_of(program: Path) -> Path:
    return Path(_output("patchelf", "--print-interpreter", program))


def system_libraries(binaries: list[Path]) -> list[Path]:
    """All that the binaries load, except what a wheel brought along."""
    found = set()
    for binary in binaries:
        listing = _output("ldd", binary)
        if "not found" in listing:
            sys.exit(f"{binary} needs a library that the build stage lacks; add its package:\n{listing}")
        found.update(re.findall(r"=> (/(?:usr/)?lib\S+)", listing))
    return [Path(name) for name in sorted(found)]


def strip(binary: Path) -> None:
    # strip can corrupt a file that patchelf has edited, as it has in wheels that set a search path.
    if not _output("patchelf", "--print-rpath", binary):
        _output("strip", "--strip-unneeded", binary)


def confine_program(program: Path, loader: Path, folders: list[Path]) -> None:
    # RPATH, unlike RUNPATH, also serves the libraries' own needs and dlopen.
    _output("patchelf", "--force-rpath", "--set-rpath", ":".join(map(str, folders)), program)
    # Second, and in a call of its own: otherwise patchelf 0.18 breaks Debian 13's Python.
    _output("patchelf", "--set-interpreter", loader, program)


def confine_library(library: Path, folders: list[Path]) -> None:
    """A library with a RUNPATH of its own would ignore the program's RPATH."""
    if own := _output("patchelf", "--print-rpath", library):
        relative = [entry for entry in own.split(":") if entry.startswith("$ORIGIN")]
        _output(
            "patchelf", "--force-rpath", "--set-rpath", ":".join([*relative, *map(str, folders)]), library
        )
