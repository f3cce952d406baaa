"""What Client.run sends, and how it reads what comes back."""

import base64
import collections
import hashlib
import json
import os
import random
import sys
import threading

import pytest

import mpibootstrap
from mpibootstrap.client.function import function_job, payload, result_codec, user_modules
from mpibootstrap.client.function.results import ResultReader
from mpibootstrap.client.manifest import private_variables
from mpibootstrap.model.status import Failure, JobStatus
from tests.support.require import require

MARK = "@mark "
SUCCEEDED = JobStatus("Succeeded")


def frames(kind, data, attempt=0):
    head = f"{MARK}{kind} {attempt} {hashlib.sha256(data).hexdigest()}"
    pieces = [base64.b64encode(data[at : at + 30]).decode() for at in range(0, len(data), 30)]
    return [f"{head} {number} {piece}\n".encode() for number, piece in enumerate(pieces)]


def raised(rank, time, echo=False, attempt=0):
    text = {"host": f"job-{rank}", "stage": "call", "missing": "", "summary": "Boom", "traceback": "Trace"}
    return frames("failure", json.dumps({"rank": rank, "time": time, "echo": echo, **text}).encode(), attempt)


def outcome(lines, status):
    answers = ResultReader(MARK)
    assert answers.sift("pod", b"".join(lines)) == b""
    return answers.outcome(status)


@pytest.mark.parametrize(
    "value",
    [
        None,
        [True, -1, 1.5, float("inf"), 2 + 3j, "é\n\ud800", b"\n\0"],
        {(1, 2): {3}, None: frozenset({"a"}), "list": ["list"]},
        collections.OrderedDict(b=(), a=[]),
    ],
)
def test_values_keep_their_types(value):
    assert repr(result_codec.decode(result_codec.encode(value))) == repr(value)


def test_a_huge_integer_survives():
    assert result_codec.decode(result_codec.encode(-(7**9000))) + 7**9000 == 0


def test_arrays_survive_and_hold_no_objects():
    try:
        import numpy
    except ImportError:
        require(False, "needs NumPy: run scripts/setup")
    arrays = [numpy.arange(6, dtype=">i2").reshape(2, 3).T, numpy.zeros((0, 2)), numpy.array("text")]
    assert repr(result_codec.decode(result_codec.encode(arrays))) == repr(arrays)
    assert result_codec.decode(result_codec.encode([numpy.float32(0.5), numpy.int8(3), numpy.True_])) == [
        0.5,
        3,
        True,
    ]
    with pytest.raises(TypeError, match="ndarray of dtype object"):
        result_codec.encode(numpy.array([print]))
    with pytest.raises(ValueError, match="unknown kind"):
        result_codec.decode(b'["array","|O8",[1],[0,8]]\n12345678')


def test_an_unsupported_type_is_named_with_its_place():
    with pytest.raises(TypeError, match=r"result\['a'\]\[1\] has type range, which cannot be returned"):
        result_codec.encode({"a": [0, range(3)]})


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_frames_leave_the_output_however_it_is_cut(size):
    lines = frames("result", result_codec.encode(list(range(50))))
    log = b"me@host\r50%" + b"dots".join(lines) + MARK.encode() + b"no frame\nend @m"
    answers = ResultReader(MARK)
    shown = b"".join(answers.sift("pod", log[at : at + size]) for at in range(0, len(log), size))
    assert (
        shown + answers.rest()["pod"]
        == b"me@host\r50%" + b"dots" * (len(lines) - 1) + b"@mark no frame\nend @m"
    )
    assert answers.outcome(SUCCEEDED) == list(range(50))


def test_a_result_with_a_hole_is_refused():
    lines = frames("result", result_codec.encode(bytes(200)))
    with pytest.raises(mpibootstrap.Error, match="did not arrive whole"):
        outcome(lines[:2] + lines[3:], SUCCEEDED)


def test_only_the_last_attempt_counts():
    lines = (
        frames("result", result_codec.encode("new"), 1)
        + frames("result", result_codec.encode("old"))
        + raised(1, 0)
    )
    assert outcome(lines, JobStatus("Succeeded", attempt=1)) == "new"


@pytest.mark.parametrize(
    ("lines", "blamed", "rank", "traceback"),
    [
        (raised(0, 1, echo=True) + raised(2, 3) + raised(1, 2), 0, 1, "Trace"),
        (raised(0, 1, echo=True), 3, 3, ""),
        (raised(0, 1, echo=True), 0, 0, "Trace"),
        (frames("failure", b"[]"), 3, 3, ""),
    ],
    ids=["earliest", "killed", "own connection", "nonsense"],
)
def test_the_first_cause_is_raised(lines, blamed, rank, traceback):
    failure = Failure("RankFailed", "it ended", pod=f"job-{blamed}", rank=blamed, output=f"{MARK}failure 0\n")
    with pytest.raises(mpibootstrap.JobFailed) as caught:
        outcome(lines, JobStatus("Failed", failure=failure))
    assert (caught.value.rank, caught.value.host, caught.value.traceback) == (rank, f"job-{rank}", traceback)
    assert MARK not in str(caught.value)


@pytest.mark.parametrize(
    ("target", "args", "shape", "words"),
    [
        (len, (os.urandom(payload.MAX_BYTES),), {}, "the limit is 524,288"),
        (len, (random.randbytes(100_000),), {"nodes": 1024}, "the limit is 65,536"),
        (len, (threading.Lock(),), {}, "cannot be sent.*lock"),
        (3, (), {}, "must be callable"),
        (len, "text", {}, "args must be a tuple"),
        (len, (), {"launch": "Command"}, "launch must be"),
    ],
    ids=["large", "many copies", "lock", "no function", "args", "launch"],
)
def test_what_cannot_be_sent_is_refused_at_once(target, args, shape, words):
    with pytest.raises(mpibootstrap.InvalidJob, match=words):
        function_job.build(target, args, {}, "python3", **{"launch": "MPI", **shape})


def test_own_modules_are_found_without_being_run(tmp_path, monkeypatch):
    files = {
        "own_top.py": "import json, yaml, absent\ndef f():\n    from own_space.inner import leaf",
        "own_space/inner/leaf.py": "from . import sibling\nraise SystemExit",
        "own_space/inner/sibling.py": "",
        "own_space/inner/unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    inner = {f"own_space.inner{rest}" for rest in ("", ".leaf", ".sibling")}
    assert set(user_modules.own_modules(["own_top"])) == {"own_top", "own_space", *inner}
    assert "own_space" not in sys.modules


def test_a_functions_secret_variable_travels_in_a_secret():
    job = function_job.build(print, (), {}, "python3", launch="MPI", env={"HF_TOKEN": "hunter2"})
    assert private_variables.split(job)[2] == {"HF_TOKEN": "hunter2"}
