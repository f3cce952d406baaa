"""The bundle's static program, which spares each ssh two starts of Python."""

import pytest

from tests.support import world

pytestmark = pytest.mark.usefixtures("controller", "namespace")

# The wrapper's own files are writable, so a job can take its Python away.
SCRIPT = r"""
    python=/opt/mpibootstrap/libexec/python3
    mkdir /tmp/only-here; ssh job-1 mkdir '"/tmp/a b"'; mkdir "/tmp/a b"; cd "/tmp/a b"
    export BYTES="$(printf 'a\377\nb')" EMPTY= LD_LIBRARY_PATH=/x
    show='printf %s "$BYTES|${EMPTY-unset}|$LD_LIBRARY_PATH|$(pwd)|$LARGE$MORE" | cksum'
    compare() { [ "$(bash -c "$show")" = "$(ssh job-1 "$show")" ] && echo "$1"; }

    ssh job-1 mv $python $python.away; mv $python $python.away
    compare "the same with no Python"
    ssh job-1 'hostname; exit 7' '' || echo "code $?"
    (cd /tmp/only-here; ssh job-1 pwd)
    ssh job-1 'yes | head -1'
    ssh job-1 mv $python.away $python; mv $python.away $python

    export LARGE="$(head -c 60000 /dev/urandom | base64)" MORE="$(head -c 60000 /dev/urandom | base64)"
    compare "the same when too large for the agent"
"""


def test_ssh_needs_no_python_and_falls_back_on_it(cluster):
    template = world.template(cluster.image("wrapper"), ["bash", "-ec", SCRIPT.replace("$", "$$")])
    log = world.succeed(cluster, world.job(template, agent={"source": "Image"}))
    assert log.splitlines() == [
        "the same with no Python",
        *("job-1", "code 7", "/", "y"),
        "the same when too large for the agent",
    ]
