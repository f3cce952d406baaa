"""mpibootstrap sbatch"""

import argparse
import os
import sys

from mpibootstrap.batch import job, reading, script
from mpibootstrap.cli.flags import file_flags, options, sbatch_flags
from mpibootstrap.cli.output import formats
from mpibootstrap.cli.output.foreground import ForegroundRun
from mpibootstrap.cli.output.progress import Meter
from mpibootstrap.client.manifest import batch_script, manifests, overrides
from mpibootstrap.client.workspace import in_place
from mpibootstrap.errors import InvalidJob
from mpibootstrap.model.files import Files

add_arguments = sbatch_flags.add_arguments


def run(args: argparse.Namespace) -> int:
    submission = _script(args)
    with manifests.blame(submission.source):
        request = reading.read(submission.script, args.options)
    backend, folder = options.backend(args), batch_script.current_folder()
    with Meter() as meter:
        manifest = batch_script.manifest(
            backend, submission, request, folder, file_flags.choice(args, backend), meter
        )
    overrides.apply(manifest, **options.extras(args))
    manifest, _ = manifests.prepare(manifest, args.namespace)
    if args.dry_run:
        options.print_dry_run(manifest)
        return 0
    if backend.outlives_client and not request.get("wait"):
        name = backend.await_pickup(file_flags.submit(backend, manifest, folder, request.has("quiet"))).name
        files = manifest["spec"].get("files", {})
        days = files.get("keepSeconds", Files.keep_seconds) // 86400
        until = "" if "workspace" in files else f", for {days} day{'s' * (days > 1)} after it ends"
        if request.has("parsable") or not request.has("quiet"):
            print(
                submission.job_id if request.has("parsable") else f"Submitted batch job {submission.job_id}"
            )
        if in_place.folder_of(manifest):
            note = "it works in this folder itself, so nothing is copied"
        else:
            note = f"`mpibootstrap fetch {submission.job_id}` brings its outputs back{until}"
        if not request.has("quiet"):
            formats.note(f"{name}: {note}")
        return 0
    if request.has("parsable"):
        print(submission.job_id, flush=True)
    output = sys.stderr if request.has("parsable") else sys.stdout
    return ForegroundRun(backend, output.buffer).run(manifest, folder)[1]


def _script(args: argparse.Namespace) -> job.Submission:
    words = args.script[args.script[:1] == ["--"] :]
    if args.wrap is not None:
        if words:
            raise InvalidJob("--wrap takes the place of a script, so give only one of them.")
        source, name, text = "--wrap", "wrap", f"#!/bin/sh\n{args.wrap}\n"
    else:
        path = words[0] if words else "-"
        path = "-" if path == "/dev/stdin" else path
        if path == "-" and sys.stdin.isatty():
            raise InvalidJob("Name a script, pipe one in, or give a command with --wrap.")
        source, name = ("stdin", "sbatch") if path == "-" else (path, os.path.basename(path))
        with manifests.blame(path):
            text = script.read(manifests.read_file(path, script.MAX_BYTES))
    for word in {"--dry-run", "--local", "--wait", "--image"}.intersection(words[1:]):
        formats.note(f"{word} comes after the script, so it is the script's. Flags of sbatch go before it.")
    return batch_script.submission(text, name, source, words[1:])
