"""What people read has no number of the system's, no line of a C file and no kubelet's URL."""

import errno
import json
import ssl

from mpibootstrap.cli.output.progress import Progress
from mpibootstrap.errors import describe
from mpibootstrap.kube import errors


def test_a_full_disk_names_the_path_and_what_to_do():
    error = OSError(errno.ENOSPC, "No space left on device", "/out")
    assert describe(error) == "/out: No space left on device; free some space there"


def test_a_tls_error_has_only_its_words():
    error = ssl.SSLError(1, "[SSL: WRONG_VERSION_NUMBER] wrong version number (_ssl.c:1006)")
    assert errors.innermost(error) == "wrong version number"


def test_a_lost_node_is_named_and_the_job_may_go_on():
    said = 'Get "https://10.0.0.2:10250/containerLogs/a/b/main": dial tcp: connect: no route to host'
    error = errors.from_answer(500, json.dumps({"message": said}).encode())
    assert (
        str(error)
        == "the pod's node 10.0.0.2 does not answer (no route to host). The pod may still be running"
    )


def test_steps_that_pass_quickly_print_nothing_off_a_terminal(capsys):
    progress = Progress()
    for step in ("Pending", "Starting", "Running"):
        progress.show(step)
    progress.clear()
    assert capsys.readouterr().err == ""
