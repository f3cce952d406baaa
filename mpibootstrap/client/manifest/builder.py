"""Arguments to a ParallelJob manifest."""

import inspect
import os
import re
from collections.abc import Sequence
from typing import Any

from mpibootstrap.batch.site import Site
from mpibootstrap.client.manifest import manifests, overrides
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds import paralleljob, paralleljob_schema
from mpibootstrap.kinds.openapi import show
from mpibootstrap.model.spec import Json


def parallel_job(
    command: Sequence[str | os.PathLike[str]] = (),
    *,
    nodes: int = 1,
    nproc_per_node: int | str = 1,
    launch: str = "Command",
    backend: str | None = None,
    name: str | None = None,
    **settings: Any,
) -> Json:
    """A ParallelJob manifest, to edit further or to submit. Raises InvalidJob.

    The command and the variables reach the program exactly as given. With no command, the image's
    ENTRYPOINT runs. cpu, memory and gpu are for each node; gpu is a count of nvidia.com/gpu, or
    "RESOURCE=COUNT". Only the local back end can do without an image. overrides.apply has the settings.
    """
    if unknown := settings.keys() - inspect.signature(overrides.apply).parameters.keys():
        raise InvalidJob(f"A job has no setting {min(unknown)}.")
    if isinstance(nproc_per_node, str):
        nproc_per_node = count_or_word(nproc_per_node)
    manifest = {
        "apiVersion": paralleljob.API_VERSION,
        "kind": paralleljob.KIND,
        "metadata": {"generateName": "mpi-"} if name is None else {"name": name},
        "spec": {
            "numNodes": nodes,
            "numProcPerNode": nproc_per_node,
            **({} if launch == "Command" else {"launch": launch_mode(launch)}),
            **({"backend": backend} if backend else {}),
            "template": {"spec": {"containers": [{"name": "main", "image": overrides.NO_IMAGE}]}},
        },
    }
    overrides.apply(manifest, command, **settings)
    manifests.prepare(manifest)
    return manifest


def launch_mode(text: str) -> str:
    """In any case: people type mpi and torchrun."""
    modes = paralleljob_schema.SPEC["properties"]["launch"]["enum"]
    return next((str(mode) for mode in modes if mode.lower() == str(text).lower()), text)


def count_or_word(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text


def in_partition(manifest: Json, site: Site | None, name: str | None, by_default: bool) -> None:
    """by_default: with no name, the site's default partition applies."""
    known = site.partitions if site else {}
    if name is not None and name not in known:
        there = f"{site.origin} has only {', '.join(known)}" if site and known else "No site file names any"
        raise InvalidJob(f"There is no partition {show(name)}. {there}.")
    if site and known and (name or by_default):
        overrides.use_partition(manifest, known[name or site.default])
