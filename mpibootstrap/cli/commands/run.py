"""mpibootstrap run"""

import argparse
import os
import sys
from pathlib import Path

from mpibootstrap.batch import start_after as reading
from mpibootstrap.cli.flags import file_flags, options
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.foreground import ForegroundRun
from mpibootstrap.client.backends.base import Choice
from mpibootstrap.client.manifest import builder, manifests, other_objects, overrides, start_after, trainjobs
from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.trainer.trainjob import is_trainjob
from mpibootstrap.kube.api import Api
from mpibootstrap.model.spec import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS] (--image IMAGE [-- COMMAND...] | --local -- COMMAND... | -f FILE)"
    add = parser.add_argument
    add(
        "-f",
        "--filename",
        metavar="FILE",
        help="a ParallelJob, MPIJob, PyTorchJob or TrainJob, or - for standard input; flags override it",
    )
    add("--image", help="an image that has MPI and /bin/sh (default: the site file's)")
    add("--local", action="store_true", help="run on this machine, with its own MPI and no cluster")
    options.add_pods(parser)
    add(
        "--launch",
        type=builder.launch_mode,
        metavar="MODE",
        help="Command: run it once (default); MPI or Torchrun: it is each rank; EveryNode: once in each pod",
    )
    add("--backend", metavar="NAME", help="give the program MPIBOOTSTRAP_BACKEND, such as nccl or gloo")
    add(
        "-t",
        "--time",
        type=options.slurm_time,
        help="the command's time limit, as in Slurm: 30, 1:30:00, 2-12, or 0 for none",
    )
    add(
        "-a",
        "--array",
        metavar="INDEXES",
        help="run it once for each index: 0-9, 1,3,5, 0-99:4, or 0-99%%8 for 8 at a time",
    )
    add(
        "-d",
        "--dependency",
        type=options.read_with(reading.dependency),
        metavar="KIND:JOB,...",
        help="wait for jobs: after, afterok, afternotok, afterany or aftercorr",
    )
    add(
        "--begin",
        type=options.read_with(reading.begin),
        metavar="TIME",
        help="wait until then, such as 16:00 or now+1hour",
    )
    options.add_tag_output(parser)
    add("--name", help="the job's name (default: mpi- and five letters)")
    add("--upload", type=Path, metavar="DIR", help="run in this folder, and bring back what changes")
    add("--detach", action="store_true", help="print the job's name and leave it running")
    add("--dry-run", action="store_true", help="print the ParallelJob and submit nothing")
    options.add_output(parser, "print the job on stdout at the end; its output then goes to stderr")
    file_flags.add_arguments(parser)
    options.add_cluster(parser)
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="default: the image's ENTRYPOINT")


def run(args: argparse.Namespace) -> int:
    if args.command[:1] == ["--"]:
        del args.command[0]
    if args.local and args.detach:
        raise InvalidJob("A local job ends with this command, so --local cannot go with --detach.")
    manifest, others = (_from_flags(args), []) if args.filename is None else _from_file(args)
    args.namespace = args.namespace or manifest["metadata"].get("namespace")
    backend = options.backend(args)
    options.mark_own_variables(manifest, args)
    file_flags.declare(manifest, args, backend, args.filename is None)
    choice = file_flags.choice(args, backend) if args.dependency and args.upload else Choice()
    start_after.add(backend, manifest, choice, args.dependency, args.begin)
    if others:
        for note in [other_objects.left_out(others)] if args.dry_run else backend.notes_on(others):
            formats.note(note)
    if args.dry_run:
        options.print_dry_run(manifest, args.output or "yaml")
        return 0
    if args.detach:
        job = backend.await_pickup(file_flags.submit(backend, manifest, args.upload))
        sys.stdout.write(formats.dump(job.manifest, args.output) if args.output else f"{job.name}\n")
        return 0
    output = sys.stderr if args.output else sys.stdout
    job, code = ForegroundRun(backend, output.buffer, args.tag_output).run(manifest, args.upload)
    if job.status.phase == "Failed" and not (args.local or args.upload):
        for name in [each for each in args.command if each[:1] != "/" and os.path.isfile(each)][:1]:
            formats.note(f"{name} is on this machine. If the image lacks it, give --upload .")
    if args.output:
        sys.stdout.write(formats.dump(job.manifest, args.output))
    return code


def _from_flags(args: argparse.Namespace) -> Json:
    if args.local and args.image:
        formats.note("--local uses this machine's programs, so --image is ignored")
    manifest = builder.parallel_job(
        args.command,
        time_limit=args.time,
        array=args.array,
        **options.shape(args),
        launch=args.launch or "Command",
        backend=args.backend,
        name=args.name,
        **options.pods(args),
    )
    if args.namespace:
        manifest["metadata"]["namespace"] = args.namespace
    return manifest


def _from_file(args: argparse.Namespace) -> tuple[Json, list[Json]]:
    """The job, and the file's other objects."""
    manifest, others = manifests.load_one(args.filename)
    size = {"numNodes": args.nodes, "numProcPerNode": args.nproc_per_node}
    _override(manifest, "metadata", {"name": args.name})
    if is_trainjob(manifest) and isinstance(manifest.get("spec"), dict):
        # Before it is converted, since Trainer may count the launcher as a node.
        _override(manifest["spec"], "trainer", size)
        size = {}
    with manifests.blame(args.filename):
        objects = [manifests.native(manifest), *others]
        manifest, *others = trainjobs.converted(
            objects, lambda: Api(args.kubeconfig, args.context), args.namespace
        )
        _override(manifest, "spec", {**size, "launch": args.launch, "backend": args.backend})
        manifest = manifests.prepare(manifest, args.namespace)[0]
    overrides.apply(manifest, args.command, time_limit=args.time, array=args.array, **options.pods(args))
    return manifests.prepare(manifest)[0], others


def _override(holder: Json, part: str, flags: Json) -> None:
    given = {key: value for key, value in flags.items() if value is not None}
    if given and isinstance(before := holder.get(part) or {}, dict):
        holder[part] = before | given
