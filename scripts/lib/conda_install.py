"""Install conda-forge packages into a folder without conda: conda_install.py PREFIX CACHE SPEC..."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

DEADLINE_SECONDS = 900


async def create(prefix: Path, cache: Path, specs: list[str]) -> None:
    records = await solve(
        ["conda-forge"],
        specs,
        gateway=Gateway(cache_dir=cache / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(
        asyncio.wait_for(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]), DEADLINE_SECONDS)
    )
    # rattler's native threads can crash the interpreter while it shuts down.
    os._exit(0)
