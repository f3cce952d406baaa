"""A Slurm or PBS script, sbatch's flags and the site file, to the manifest that a back end runs."""

import os
import random
import socket
from collections.abc import Sequence

from mpibootstrap.batch import exports, job, lint, paths, report, site, sizing
from mpibootstrap.batch.request import Request
from mpibootstrap.client import users
from mpibootstrap.client.backends.base import Backend, Choice, Placed
from mpibootstrap.client.manifest import manifests, mounts, overrides, private_variables, start_after
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds import paralleljob
from mpibootstrap.model.spec import Json
from mpibootstrap.protocol import batch


def submission(text: str, name: str, source: str, arguments: Sequence[str]) -> job.Submission:
    job_id = random.SystemRandom().choice(job.IDS)
    return job.Submission(text, name, job_id, users.login_name(), socket.gethostname(), source, arguments)


def manifest(
    backend: Backend, given: job.Submission, request: Request, here: str, choice: Choice, observer: Observer
) -> Json:
    """Tells the observer the report, and raises InvalidJob if that refuses anything."""
    known, no_pods = choice.site, not backend.runs_images
    partition = site.choose(request, known)
    size = sizing.of(request, partition, no_pods)
    image = (
        request.get("image") or os.environ.get(batch.IMAGE_VARIABLE) or partition.image or overrides.NO_IMAGE
    )
    lacks_image = backend.runs_images and image == overrides.NO_IMAGE
    variables = exports.of(request, given.script, os.environ, inherited=no_pods)
    with manifests.blame(given.source):
        outline = job.outline(request, given, partition, size, image, given.arguments, variables)
    result = {"apiVersion": paralleljob.API_VERSION, "kind": paralleljob.KIND, **outline}
    private_variables.mark(result, variables)
    overrides.set_queue(result, request.get("queue"), request.get("priority-class"))
    for volume in choice.volumes:
        mounts.add_volume(result, volume)
    # A script that is refused anyway should not hear about storage first.
    placed = (
        Placed(here, True, [])
        if request.refused or lacks_image
        else backend.place(result, here, choice, observer)
    )
    folder = paths.Folder(
        here,
        placed.path,
        placed.volumes,
        no_pods,
        os.path.isdir,
        _start_of,
        placed.keeps_path,
        placed.on_workspace,
    )
    with manifests.blame(given.source):
        job.complete(result, request, given, partition, size, folder, known.text if known else "")
    slots = 0 if size.whole_node and not size.counted else size.tasks
    request.entries += lint.of(given.script, folder, slots, bool(partition.account) and not no_pods)

    for line in report.lines(request.entries, given.source, request.has("quiet")):
        observer.note(line)
    if request.refused:
        first = request.refused[0]
        raise InvalidJob(
            f"Nothing was submitted: {len(request.refused)} refused, beginning with {first.text}. "
            + (
                "Change the script, or override a directive with a flag."
                if given.script
                else "Change that flag."
            )
        )
    if lacks_image:
        raise InvalidJob("Give --image IMAGE, or --local for this machine. A site file can name a default.")
    if partition.account and not choice.dry_run and lint.needs_client(given.script):
        backend.require_submitter(partition.account, result)
    if request.has("hold") and not backend.outlives_client:
        raise InvalidJob("A local job ends with this command, so it cannot be held.")
    # Slurm keeps a job that can never start, and PBS deletes it.
    fail = request.get("kill-on-invalid-dep", request.scheduler == "pbs")
    start_after.add(backend, result, choice, request.get("dependency"), request.get("begin"), fail)
    if not request.has("quiet"):
        where = f"; partition {partition.name} of {known.origin}" if known and known.partitions else ""
        tasks = f"an array of {request.get('array').count} jobs, each of " if request.get("array") else ""
        observer.note(
            f"{result['metadata']['name']}: {tasks}{report.size(size)}{where if known else '; no site file'}"
        )
    return result


def current_folder() -> str:
    """As the shell shows it, through links, since that is the path that scripts hold."""
    shown = os.environ.get("PWD", "")
    same = os.path.isabs(shown) and os.path.realpath(shown) == os.getcwd()
    return shown if same and shown == os.path.normpath(shown) else os.getcwd()


def _start_of(path: str) -> str | None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(64 * 1024)
