"""Where a job's pods have a workspace, whose folder it is, and which storage class makes one."""

import pytest

from mpibootstrap import InvalidJob, parallel_job, render
from mpibootstrap.client import sitefile
from mpibootstrap.client.manifest import mounts
from mpibootstrap.client.workspace import claims, in_place, layout, provisioners
from mpibootstrap.client.workspace.claims import Claim


def placed(folder, *volumes, own=None, env=None, storage=None):
    job = parallel_job(["true"], image="i", name="j", env=env)
    for volume in volumes:
        mounts.add_volume(job, volume)
    path = in_place.add(job, folder, storage) if storage else ""
    layout.add(job, folder, Claim("w"), "me", own or {"HOME": "/home/me"}, path)
    return job


def seen(job):
    main = render(job)[-1]["spec"]["containers"][0]
    variables = {each["name"]: each.get("value") for each in main["env"]}
    return main.get("workingDir"), variables["HOME"], variables["SCRATCH"]


@pytest.mark.parametrize(
    ("folder", "start", "own_path"),
    [
        ("/home/me/a/run", "/home/me/a/run", "/home/me"),
        ("/data/run", "/mnt/workspace/data/run", "/data/run"),
        ("/var/tmp/x/run", "/var/tmp/x/run", "/var/tmp/x"),
        ("/root/run", "/mnt/workspace/root/run", None),
        ("/run1", "/mnt/workspace/run1", None),
        ("/shared/me/run", "/mnt/workspace/shared/me/run", None),
    ],
)
def test_the_folder_keeps_its_path_where_it_can_and_its_parent_is_always_shared(folder, start, own_path):
    job = placed(folder, "c:/shared")
    assert seen(job)[0] == start
    assert layout.places_of(job) == {"/mnt/workspace": "", **({own_path: own_path} if own_path else {})}
    assert layout.users_path(job, f"{start}/../other") == f"{folder.rpartition('/')[0]}/other"


def test_home_and_scratch_mirror_the_users_unless_the_job_has_its_own():
    assert seen(placed("/home/me/run"))[1:] == ("/home/me", "/mnt/workspace/scratch")
    own = {"HOME": "/home/me", "SCRATCH": "/lustre/me"}
    passed_on = {"SCRATCH": "/lustre/me"}
    assert seen(placed("/a/b/c", own=own, env=passed_on))[1:] == (
        "/mnt/workspace/home/me",
        "/mnt/workspace/lustre/me",
    )
    assert seen(placed("/a/b/c", "c:/lustre", own=own, env=passed_on))[2] == "/lustre/me"
    assert seen(placed("/a/b/c", own=own, env={"HOME": "/root", "SCRATCH": "/s"}))[1:] == ("/root", "/s")


def test_a_manifest_from_a_dry_run_can_be_placed_again_for_another_user():
    job = placed("/home/me/run")
    layout.remove(job)
    layout.add(job, "/home/you/run", Claim("w"), "you", {"HOME": "/home/you"})
    assert seen(job) == ("/home/me/run", "/home/you", "/mnt/workspace/scratch")
    assert layout.users_path(job, "/home/me/run") == "/home/you/run"
    assert "mpibootstrap/me" not in str(job)


def test_a_folder_on_the_storage_is_used_where_it_is():
    on_volume = placed("/data/me/run", "c:/data", storage=in_place.Storage("c", "me/run"))
    assert seen(on_volume)[0] == "/data/me/run" and mounts.volume_paths(on_volume) == [
        "/data",
        "/mnt/workspace",
    ]
    notebook = placed("/home/me/run", storage=in_place.Storage("w", "homes/x1/run"))
    assert seen(notebook)[:2] == ("/home/me/run", "/home/me")
    assert mounts.writable_claims(notebook)[0][1]["subPath"] == "homes/x1"
    assert seen(placed("/root/run", storage=in_place.Storage("w", "run")))[0] == "/mnt/storage/run"


def test_users_differ_by_either_of_their_names():
    pairs = [("root", "ann"), ("root", "bob"), ("Ann B", "admin"), ("ann-b", "admin"), ("../..", "admin")]
    folders = [claims.folder_name(*pair) for pair in pairs]
    assert len(set(folders)) == 5
    assert [each[:-11] for each in folders] == ["root", "root", "ann-b", "ann-b", "user"]
    assert len({claims.folder_name("me", f"role/botocore-session-{time}") for time in (1, 2)}) == 1


def storage_class(provisioner, **more):
    return {"metadata": {"name": provisioner}, "provisioner": provisioner, **more}


@pytest.mark.parametrize(
    ("classes", "chosen"),
    [
        (["ebs.csi.aws.com", "fsx.csi.aws.com", "efs.csi.aws.com"], "efs.csi.aws.com"),
        (["ebs.csi.aws.com", "fsx.csi.aws.com"], "fsx.csi.aws.com"),
        (["rook-ceph.rbd.csi.ceph.com", "rook-ceph.cephfs.csi.ceph.com"], "rook-ceph.cephfs.csi.ceph.com"),
        (
            ["driver.longhorn.io", "k8s-sigs.io/nfs-subdir-external-provisioner"],
            "k8s-sigs.io/nfs-subdir-external-provisioner",
        ),
        (["rancher.io/local-path", "s3.csi.aws.com", "file.csi.azure.com"], ""),
    ],
)
def test_the_storage_class_is_one_that_shares(classes, chosen):
    assert provisioners.sharing([*map(storage_class, classes)]) == chosen


def test_with_no_such_class_the_clusters_own_cloud_decides_what_to_install():
    assert provisioners.sharing([storage_class("file.csi.azure.com", parameters={"protocol": "nfs"})])
    assert "Filestore" in provisioners.to_install([storage_class("pd.csi.storage.gke.io")])
    assert "csi-driver-nfs" in provisioners.to_install([])


def test_a_site_file_may_hold_only_the_choice_of_storage():
    site = sitefile.parse(b"version: 1\nworkspace: team\nfiles: copies\n")
    assert (site.workspace, site.files, site.partitions) == ("team", "copies", {})
    with pytest.raises(InvalidJob, match="files"):
        sitefile.parse(b"version: 1\nfiles: copy\n")
