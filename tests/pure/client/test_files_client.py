"""What is uploaded, where it is mounted, and what a fetch refuses."""

import hashlib
import io
import json
import os
from types import SimpleNamespace

import pytest

from mpibootstrap import InvalidJob, parallel_job, render
from mpibootstrap.client.manifest import mounts
from mpibootstrap.client.transfer import copies, download, file_list, ignore, pod_ends
from mpibootstrap.kube import execute
from mpibootstrap.model import names
from mpibootstrap.protocol import file_transfer, store
from mpibootstrap.protocol.file_transfer import Entry, ProtocolError, Stream
from tests.support.stores import contents, fill


def surveyed(folder):
    return sorted(entry.path for entry in file_list.survey(str(folder)).entries if entry.kind != "folder")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_ignore_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    paths = ["a.o", "keep.o", "résultats/x", "top", "sub/top", ".git/HEAD", "sub/__pycache__/m.pyc"]
    fill(tmp_path, dict.fromkeys(paths, ""))
    rules = newline.join(["*.o", "# a comment", "!keep.o", "résultats/", "/top"])
    (tmp_path / ignore.FILE_NAME).write_bytes(rules.encode(encoding))
    assert surveyed(tmp_path) == [ignore.FILE_NAME, "keep.o", "sub/top"]


KEY = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIA\n"


def test_credentials_stay_behind_and_are_named_unless_the_ignore_file_takes_them_back(tmp_path):
    secrets = {".env": "", "a/.env.prod": "", "id_ed25519": "", ".aws/credentials": "", "tls.key": KEY}
    secrets |= {"deploy": KEY, "account.json": json.dumps({"private_key": KEY})}
    # LS-DYNA's and Tinker's inputs end in .key, and a virtual environment may be called .env.
    inputs = {"crash.key": "*KEYWORD", "ca.pem": "-----BEGIN CERTIFICATE-----", "b/.env/bin/activate": ""}
    inputs |= {".env.example": "", "modules.env": "", "id_ed25519.pub": ""}
    fill(tmp_path, secrets | inputs)
    assert surveyed(tmp_path) == sorted(inputs)
    (note,) = file_list.survey(str(tmp_path)).notes
    assert "credentials" in note and note.endswith(
        ": .aws, .env, a/.env.prod, account.json, deploy and 2 more"
    )
    fill(tmp_path, {ignore.FILE_NAME: "!.env\n!*.key\n!.aws/\n"})
    back = {".env", "tls.key", ".aws/credentials", ignore.FILE_NAME}
    assert set(surveyed(tmp_path)) == inputs.keys() | back


def test_with_copies_a_link_works_or_is_refused(tmp_path):
    folder = tmp_path / "run"
    fill(tmp_path, {"common/POTCAR": "", "run/data/in": ""})
    links = {"whole": f"{folder}/data/in", "around": "../run/data", "near": "data/in", "sh": "/bin/sh"}
    for name, text in links.items():
        (folder / name).symlink_to(text)

    def texts(in_pods):
        found = copies.with_working_links(str(folder), in_pods, file_list.survey(str(folder)))
        return {entry.path: entry.content for entry in found.entries if entry.kind == "link"}

    assert texts(str(folder)) == links
    assert texts("/workdir") == links | {"whole": "data/in", "around": "data"}
    (folder / "POTCAR").symlink_to("../common/POTCAR")
    with pytest.raises(InvalidJob, match=r"lead out of .*: POTCAR\. .*workspace create"):
        texts(str(folder))


def test_what_cannot_be_uploaded_is_named(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "away").symlink_to("../data")
    (tmp_path / "here").symlink_to(".")
    special, outward = file_list.survey(str(tmp_path)).notes
    assert special.endswith(": pipe") and outward.endswith(": away")
    monkeypatch.setattr(file_transfer, "MAX_ENTRIES", 1)
    with pytest.raises(InvalidJob, match=r"over 1 files.*mpibootstrapignore"):
        file_list.survey(str(tmp_path))
    (tmp_path / ignore.FILE_NAME).write_bytes(b"\x7fELF\0\0")
    with pytest.raises(InvalidJob, match="must be UTF-8"):
        file_list.survey(str(tmp_path))


@pytest.mark.parametrize(
    ("folder", "path"),
    [
        ("/home/me/run 1", "/home/me/run 1"),
        *((each, "/workdir") for each in ("/", "/tmp", "/root/run", "/opt/conda", "/data/a:b", "/shared/me")),
    ],
)
def test_a_folder_keeps_its_path_unless_that_would_do_harm(folder, path):
    job = parallel_job(["true"], image="i", name="j")
    mounts.add_volume(job, "c:/shared")
    assert mounts.add_folder(job, folder) == path
    container = render(job)[-1]["spec"]["containers"][0]
    assert container["workingDir"] == path
    assert {path, "/shared"} <= {each["mountPath"] for each in container["volumeMounts"]}


def test_volumes():
    job = parallel_job(["true"], image="i")
    for given in ("c:/a/", "c:/b:ro"):
        mounts.add_volume(job, given)
    pod = job["spec"]["template"]["spec"]
    assert [each["persistentVolumeClaim"] for each in pod["volumes"]] == [{"claimName": "c"}]
    mounted = [(each["mountPath"], "readOnly" in each) for each in pod["containers"][0]["volumeMounts"]]
    assert mounted == [("/a", False), ("/b", True)]
    for bad in ("c", "c:relative", "c:/", "./folder:/x", "d:/a", "c:/x:maybe"):
        with pytest.raises(InvalidJob):
            mounts.add_volume(job, bad)


def deliver(folder, entries, sent=b"x"):
    """From a store that lists these, and sends that for each file."""
    wire = io.BytesIO()
    theirs = Stream(io.BytesIO(), wire)
    for entry in entries:
        theirs.send(entry=entry, member=0)
    theirs.send(end=True)
    for _ in entries:
        theirs.send_content(io.BytesIO(sent).read)
    ours = Stream(io.BytesIO(wire.getvalue()), io.BytesIO())
    with download.Download(str(folder), str) as delivery:
        delivery.run(ours, download.read_listing(ours), lambda *_: None)


def file(path):
    return Entry(path, "file", 0o644, 0, 1, hashlib.sha256(b"x").hexdigest())


@pytest.mark.parametrize("path", ["../x", "a/../../x", "{}/x", "", "a//b", "./x", "a\0b", "\ud800"])
def test_a_fetch_refuses_a_path_that_could_leave_the_folder(tmp_path, path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(ProtocolError, match="not a path inside"):
        deliver(tmp_path / "folder", [file("fine"), file(path.format(tmp_path))])
    assert contents(tmp_path) == {}


def test_a_fetch_does_not_write_through_a_link_that_it_made(tmp_path):
    (tmp_path / "folder").mkdir()
    deliver(tmp_path / "folder", [Entry("up", "link", content=".."), file("up/x")])
    assert contents(tmp_path) == {"folder/up": "-> ..", "folder/up.0/x": "x"}


def test_damage_leaves_no_file(tmp_path):
    with pytest.raises(ProtocolError, match="damaged"):
        deliver(tmp_path, [file("x")], sent=b"y")
    assert contents(tmp_path) == {}
    wire = io.BytesIO()
    Stream(io.BytesIO(), wire).send_content(io.BytesIO(b"abc").read)
    for broken in (wire.getvalue().replace(b"abc", b"abd"), wire.getvalue()[:-1], b"\xff" * 4):
        with pytest.raises(ProtocolError):
            Stream(io.BytesIO(broken), io.BytesIO()).receive_content()
    for fields in (None, ["x"], json.loads(json.dumps(file("x")._replace(kind="device")))):
        with pytest.raises(ProtocolError):
            file_transfer.entry(fields)


@pytest.mark.parametrize(
    ("node", "phase", "state", "awaited"),
    [
        ("node1", "Running", {"running": {}}, True),
        ("node1", "Pending", None, True),
        ("node1", "Pending", {"waiting": {"reason": "PodInitializing"}}, True),
        ("node1", "Pending", {"waiting": {"reason": "ContainerCreating"}}, True),
        ("node1", "Pending", {"waiting": {"reason": "ImagePullBackOff"}}, False),
        ("node1", "Running", {"terminated": {"exitCode": 0}}, False),
        ("node1", "Failed", {"waiting": {"reason": "PodInitializing"}}, False),
        ("", "Pending", None, False),
    ],
)
def test_a_fetch_waits_for_a_pod_whose_kubelet_is_late(node, phase, state, awaited):
    pod = {
        "metadata": {"name": "job-1", "annotations": {names.CONTAINER_ANNOTATION: "main"}},
        "spec": {"nodeName": node},
        "status": {"phase": phase, "containerStatuses": [{"name": "main", "state": state}] if state else []},
    }
    assert pod_ends.may_run(pod) == (("job-1", "main") if awaited else None)


@pytest.mark.parametrize(
    ("result", "fault"),
    [
        (execute.Result(0, f"{store.DONE}\n".encode(), ""), ""),
        (execute.Result(0, b"", ""), "the command was cut off"),
        (execute.Result(137, b"", ""), "exit code 137"),
    ],
)
def test_a_save_counts_only_once_the_pod_says_so(monkeypatch, result, fault):
    monkeypatch.setattr(execute, "run", lambda *_, **__: result)
    job = SimpleNamespace(namespace="default", spec=SimpleNamespace(inject_agent=True))
    assert copies._in_pod(SimpleNamespace(api=None), job, "job-1", "main", "save") == fault
