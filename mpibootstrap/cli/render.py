"""mpibootstrap render"""

import argparse

from mpibootstrap.cli import formats, options
from mpibootstrap.client import manifests
from mpibootstrap.model import objects
from mpibootstrap.model.spec import Site
from mpibootstrap.protocol import layout

_NO_KEYS = dict.fromkeys(
    (layout.CLIENT_KEY, layout.CLIENT_PUBLIC_KEY, layout.HOST_KEY, layout.HOST_PUBLIC_KEY), ""
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-f", "--filename", required=True, metavar="FILE", help="a manifest, or - for standard input")
    add("-n", "--namespace", help="for a job that names none (default: default)")
    add(
        "--agent-image",
        default="localhost/mpibootstrap:dev",
        metavar="IMAGE",
        help="what to show as the agent's image (default: %(default)s)",
    )
    options.add_output(parser, "default: yaml", "yaml")


def run(args: argparse.Namespace) -> int:
    contents = manifests.read(args.filename)
    with manifests.blame(args.filename):
        jobs = [manifests.prepare(each, args.namespace)[1] for each in contents.jobs]
    if contents.others:
        formats.note(f"not jobs, so left out: {', '.join(contents.others)}")
    site = Site(args.agent_image)
    formats.print_all(
        (obj for job in jobs for obj in objects.for_attempt(job, 0, site, _NO_KEYS)), args.output
    )
    return 0
