"""Gather the licence notices of everything in the image into one text."""

import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution
from pathlib import Path

COMMON_LICENCES = Path("/usr/share/common-licenses")
PREFACE = """\
This bundle holds mpibootstrap and the software named below, each under its own licence.
Programs from Debian are unchanged, but for their loader and library paths. The source of each is the
Debian source package given with it: https://snapshot.debian.org/ has every version.
The source of each Python package is at https://pypi.org/.
"""


def _query(*arguments: str) -> str:
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True, check=False).stdout


def _package_of(file: Path) -> str:
    # dpkg may know a file by its place before /lib was merged into /usr/lib.
    real = str(file.resolve())
    for line in _query("--search", real, real.removeprefix("/usr")).splitlines():
        if not line.startswith("diversion"):
            return line.partition(":")[0]
    sys.exit(f"no Debian package owns {file}, so its licence is unknown")


def _debian(files: Iterable[Path]) -> Iterator[tuple[str, str]]:
    seen = set()
    for package in sorted({_package_of(file) for file in files}):
        source = _query("--show", "--showformat=${source:Package} ${source:Version}", package)
        notice = Path("/usr/share/doc", package, "copyright").read_text(errors="replace")
        if (source, notice) not in seen:
            seen.add((source, notice))
            yield f"Debian source package {source}", notice


def _pypi(distributions: Iterable[Distribution]) -> Iterator[tuple[str, str]]:
    for distribution in sorted(distributions, key=lambda each: each.name.lower()):
        files = [
            file
            for file in distribution.files or []
            if file.suffix != ".py" and re.search(r"licen[cs]e|copying|notice", str(file), re.IGNORECASE)
        ]
        declared = distribution.metadata.get("License-Expression") or distribution.metadata.get("License")
        notice = "\n".join(Path(file.locate()).read_text(errors="replace") for file in files) or declared
        if not notice:
            sys.exit(f"the Python package {distribution.name} states no licence")
        yield f"Python package {distribution.name} {distribution.version}", notice


def text(own_licence: Path, debian_files: Iterable[Path], distributions: Iterable[Distribution]) -> str:
    sections = [("mpibootstrap", own_licence.read_text()), *_debian(debian_files), *_pypi(distributions)]
    # Debian's notices point to these texts rather than repeat them.
    cited = {name for _, body in sections for name in re.findall(r"common-licenses/([\w.-]*\w)", body)}
    for path in sorted({(COMMON_LICENCES / name).resolve() for name in cited}):
        if path.exists():
            sections.append((str(path), path.read_text()))
    rule = "=" * 100
    return PREFACE + "".join(f"\n{rule}\n{title}\n{rule}\n{body}" for title, body in sections)
