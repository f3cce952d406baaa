"""Uploads to a workspace and fetches from it, through the agent's real program."""

import os
import shutil

import pytest

from mpibootstrap import InvalidJob, parallel_job
from mpibootstrap.agent.filesync.safe_fs import Tree
from mpibootstrap.client.backends.base import Job
from mpibootstrap.client.transfer.download import Download
from mpibootstrap.client.workspace import fetch, listing
from mpibootstrap.client.workspace.session import ask
from mpibootstrap.protocol.file_transfer import PIECE, ProtocolError
from tests.support.stores import contents, fill, fill_later
from tests.support.workspaces import Workspace


@pytest.fixture
def space(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return Workspace(tmp_path)


def test_only_what_changed_moves_and_modes_and_times_go_with_it(space):
    odd = os.fsdecode(b"a b\n$(x)\xff/-" + b"n" * 254)
    fill(space.here, {odd: "odd", "source": "1", "script": "same", "dropped/file": "", "turns/file": ""})
    (space.here / "near").symlink_to("source")
    space.upload()
    assert contents(space.there) == contents(space.here)
    assert (space.upload(), space.fetch().written, space.notes) == (0, [], [])

    for name in ("dropped", "turns"):
        shutil.rmtree(space.here / name)
    fill_later(space.here, {"source": "2", "turns": "file"})
    (space.here / "script").chmod(0o750)
    os.utime(space.here / "script", (5, 5))
    space.upload()
    assert (contents(space.there), space.moved) == (contents(space.here), len("2file"))
    info = (space.there / "script").stat()
    assert (info.st_mode & 0o777, info.st_mtime, (space.there / "dropped").exists()) == (0o750, 5, False)

    fill(space.there, {"out/result": "first"})
    assert space.fetch().written == ["out/result"]
    assert (space.upload(), space.fetch().unchanged, space.moved) == (0, ["out/result"], 0)


def test_an_upload_neither_overwrites_what_a_job_wrote_nor_brings_back_what_it_removed(space):
    fill(space.here, {"state": "given", "consumed": "given", "a": "1", "b": "2"})
    for name in "ab":
        os.utime(space.here / name, (5, 5))
    space.upload()
    fill_later(space.there, {"state": "step 9", "checkpoint": "9"})
    (space.there / "consumed").unlink()
    # Neither the size nor the time of a changes.
    (space.there / "b").rename(space.there / "a")
    left = contents(space.there)
    space.upload()
    assert contents(space.there) == left
    assert [note.rpartition(": ")[2] for note in space.notes] == ["b, consumed", "a, checkpoint, state"]
    assert space.fetch().written == ["a", "checkpoint", "state"]
    space.upload()
    assert contents(space.there) == left

    os.utime(space.here / "consumed", (7, 7))
    (space.here / "checkpoint").unlink()
    space.upload()
    assert contents(space.there) == {"a": "2", "state": "step 9", "consumed": "given"}


def test_a_running_job_keeps_its_open_output_when_the_user_removes_the_fetched_copy(space):
    def job_in(folder):
        manifest = parallel_job(["true"], image="i")
        manifest["metadata"]["creationTimestamp"] = "2001-01-01T00:00:00Z"
        manifest["spec"]["files"] = {"folder": folder}
        return Job(manifest)

    space.upload()
    fill(space.there, {"out/log": "step 1", "older": "of an earlier job"})
    for name in ("older", "out"):
        os.utime(space.there / name, (5, 5))
    space.fetch()
    shutil.rmtree(space.here / "out")
    (space.here / "older").unlink()
    space.upload(others=[job_in(space.folder)])
    assert contents(space.there) == {"out/log": "step 1"}
    assert [note.rpartition(": ")[2] for note in space.notes] == ["out/log", "older"]
    space.upload(others=[job_in("elsewhere")])
    assert os.listdir(space.there) == []


def test_the_list_names_folders_that_can_be_fetched_and_freed(space):
    space.upload()
    fill(space.there.parent, {"beside": "1"})
    fill(space.root, {"scratch/deep/down": "22"})
    with space.connect() as stream:
        rows = {row.folder: row.size for row in listing.usage(stream, [""]).rows}
        assert rows == {str(space.here.parent): 1, "/scratch": 2}
        assert listing.usage(stream, ["scratch/deep/down"]).rows[0].folder == "/scratch/deep"


def test_when_both_wrote_nothing_starts_until_the_jobs_version_is_fetched(space):
    fill(space.here, {"input": "given"})
    space.upload()
    fill(space.there, {"input": "the job's", "new": "the job's"})
    fill(space.here, {"input": "mine", "new": "mine", "other": ""})
    with pytest.raises(InvalidJob, match=r"overwrite what a job wrote: input, new\."):
        space.upload()
    assert contents(space.there) == {"input": "the job's", "new": "the job's"}
    assert list(space.fetch().renamed) == ["input.node-0", "new.node-0"]
    assert space.fetch().written == []
    space.upload()
    assert contents(space.there) == contents(space.here)
    assert [contents(space.here)[name] for name in ("input", "input.node-0")] == ["mine", "the job's"]


def test_a_file_that_a_job_writes_during_the_upload_stays(space):
    fill(space.here, {"a": "given", "b": "given"})
    space.upload()
    fill(space.here, {"a": "edited", "b": "edited"})
    space.advance = lambda *_: fill(space.there, {"b": "the job's"})
    with pytest.raises(InvalidJob, match=r"a job wrote: b\."):
        space.upload()
    assert contents(space.there) == {"a": "edited", "b": "the job's"}


def test_a_fetch_to_another_folder_follows_a_log_and_does_not_count_as_the_users_own(space, tmp_path):
    fill(space.here, {"input": "given"})
    space.upload()
    for text in ("one", "one two"):
        fill(space.there, {"log": text, ".git/config": "", "__pycache__/m.pyc": ""})
        assert space.fetch(tmp_path / "other").written == ["log"]
    assert contents(tmp_path / "other") == {"log": "one two"}
    space.upload()
    assert space.fetch().written == ["log"]


def test_nested_folders_share_their_files_and_ignoring_one_removes_nothing(space):
    fill(space.here, {"case/input": "1"})
    space.upload(space.here / "case")
    space.upload()
    assert space.moved == 0
    fill(space.here, {".mpibootstrapignore": "case/"})
    space.upload()
    assert (space.there / "case/input").read_text() == "1"


def test_links_take_their_targets_along_but_not_credentials_or_what_a_job_pointed_at(space):
    home = space.here.parent
    fill(home, {"common/real": "Si", "meshes/a/points": "3", "diary": "", ".ssh/config": ""})
    (home / "common/POTCAR").symlink_to("real")
    for name, text in (("POTCAR", "../common/POTCAR"), ("mesh", home / "meshes"), ("ssh", "../.ssh/config")):
        (space.here / name).symlink_to(text)
    space.upload()
    assert (space.there / "POTCAR").read_text() == "Si"
    assert "credentials" in space.notes[-1]
    (space.there / "bait").symlink_to("../diary")
    assert space.fetch().written == ["bait"]
    space.upload()
    assert sorted(os.listdir(space.there.parent)) == ["common", "meshes", "run"]
    assert contents(space.there.parent / "meshes") == {"a/points": "3"}


def test_a_linked_folder_is_filtered_too_and_what_jobs_write_in_it_is_named(space):
    home = space.here.parent
    fill(home, {"project/case/.mpibootstrapignore": "private", "project/case/private": "", "project/a": ""})
    fill(home, {".docker/config.json": "", ".cache/huggingface/token": "", ".cache/huggingface/model": ""})
    (home / "results").mkdir()
    links = {"up": "..", "docker": "../../.docker", "hf": "../../.cache/huggingface", "out": "../../results"}
    space.here, space.folder = home / "project/case", f"{home}/project/case"[1:]
    for name, text in links.items():
        (space.here / name).symlink_to(text)
    space.upload()
    there = space.there.parent
    files = sorted(name for name, text in contents(there).items() if not text.startswith("->"))
    assert files == [".cache/huggingface/model", "project/a", "project/case/.mpibootstrapignore"]
    (there / "project/case/out/result").write_text("")
    assert space.fetch().notes[0].endswith(f"through links: {home}/results")


def test_a_jobs_link_of_the_same_text_does_not_stop_the_users_from_being_followed(space):
    fill(space.here.parent, {"POTCAR": "old"})
    (space.here / "POTCAR").symlink_to("../POTCAR")
    os.utime(space.here / "POTCAR", (5, 5), follow_symlinks=False)
    space.upload()
    shutil.copy2(space.there / "POTCAR", space.there / "again", follow_symlinks=False)
    space.fetch()
    fill(space.here.parent, {"POTCAR": "newer"})
    space.upload()
    assert (space.there / "POTCAR").read_text() == "newer"


def test_a_thousand_links_and_a_target_that_another_upload_sends_meanwhile(space):
    names = [f"{'n' * 150}{number}" for number in range(1000)]
    fill(space.here.parent / "data", dict.fromkeys(names, "x"))
    other = Workspace(space.root.parent, "other")
    for name in names:
        for each in (space, other):
            (each.here / name).symlink_to(f"../data/{name}")
    waiting = [other]
    space.advance = lambda *_: waiting and waiting.pop().upload()
    space.upload()
    assert {(space.there / name).read_text() for name in names} == {"x"}


def test_a_log_that_grows_while_it_is_fetched_is_not_the_users_edit(space):
    space.upload()
    fill(space.there, {"a": "x" * 10 * PIECE, "log": "one"})
    space.advance = lambda *_: fill(space.there, {"log": "one two"})
    space.fetch()
    fill(space.there, {"log": "one two three"})
    space.upload()
    assert (space.fetch().written, (space.here / "log").read_text()) == (["log"], "one two three")


def test_what_is_ignored_later_goes_and_a_touched_link_or_empty_folder_comes_back(space):
    fill(space.here, {".mpibootstrapignore": "!.env", ".env": ""})
    (space.here / "link").symlink_to("nowhere")
    (space.here / "logs").mkdir()
    space.upload()
    (space.here / ".mpibootstrapignore").unlink()
    (space.there / "link").unlink()
    (space.there / "logs").rmdir()
    space.upload()
    assert os.listdir(space.there) == [] and space.notes[-1].endswith(": link, logs")
    for name in ("link", "logs"):
        os.utime(space.here / name, (5, 5), follow_symlinks=False)
    space.upload()
    assert sorted(os.listdir(space.there)) == ["link", "logs"]


def test_a_broken_transfer_goes_on_within_a_file_and_leaves_no_part(space):
    data = os.urandom(20 * PIECE)
    (space.here / "in").write_bytes(data)
    count = space.advance

    def cut(done, total):
        if done > 10 * PIECE:
            raise ProtocolError

    space.advance = cut
    with pytest.raises(ProtocolError):
        space.upload()
    assert os.listdir(space.there) == []
    space.advance = count
    space.upload()
    assert ((space.there / "in").read_bytes(), space.moved) == (data, 10 * PIECE)

    (space.there / "in").rename(space.there / "out")
    space.advance = cut
    with pytest.raises(ProtocolError):
        space.fetch()
    assert os.listdir(space.here) == ["in"]
    with Download(str(space.here), str) as delivery:
        with pytest.raises(ProtocolError), space.connect() as stream:
            fetch.fetch_folder(stream, space.folder, delivery, True, space)
        space.advance = count
        with space.connect() as stream:
            fetch.fetch_folder(stream, space.folder, delivery, True, space)
    assert (delivery.result.size, (space.here / "out").read_bytes()) == (len(data), data)
    assert sorted(os.listdir(space.here)) == ["in", "out"]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_freed_folder_is_uploaded_afresh(space, by_hand):
    fill(space.here, {"input": "given"})
    space.upload()
    fill(space.there, {"out/result": "12"})
    with space.connect() as stream:
        assert listing.usage(stream, [""]).rows == [(str(space.here), 2, 7, 1)]
        shutil.rmtree(space.there) if by_hand else ask(stream, "free", path=space.folder).receive()
    with pytest.raises(InvalidJob, match="It was freed"):
        space.fetch()
    space.upload()
    assert contents(space.there) == {"input": "given"}


def test_a_folder_that_became_a_link_is_not_followed_the_second_time(tmp_path):
    fill(tmp_path, {"root/out/file": "inside", "elsewhere/file": "outside"})
    tree = Tree(str(tmp_path / "root"))
    tree.open("out/file").close()
    shutil.rmtree(tmp_path / "root/out")
    (tmp_path / "root/out").symlink_to("../elsewhere")
    assert tree.look("out/file") is None
    with pytest.raises(NotADirectoryError):
        tree.open("out/file")
