"""The images by themselves, in plain pods: no controller, and no agent beyond its start."""

import json
import platform

import pytest

from tests.support.cluster import Cluster, Object

BUNDLE = "/opt/mpibootstrap"
PYTHON = f"{BUNDLE}/libexec/python3"
HOOK = f"{BUNDLE}/lib/libmpibootstrap-entry.so"
INTEL = pytest.param(
    "intelmpi", marks=pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 only")
)

COPY_BUNDLE = f"import shutil; shutil.copytree('{BUNDLE}/', '/bundle/copy', symlinks=True)"
# Stands in for the agent, so that a test sees exactly what the launcher and the hook handed over.
REPORTER = """\
import json, os, sys
def main():
    print(json.dumps({"argv": sys.argv[1:], "env": dict(os.environ)}), flush=True)
    if "STAY" in os.environ:
        import signal; signal.pause()
"""
USE_BUNDLE = f"""\
import ctypes, hashlib, importlib.resources, json, select, socket, ssl, subprocess, threading, zlib
import paramiko, psutil
from cryptography.hazmat.primitives.asymmetric import ed25519
ed25519.Ed25519PrivateKey.generate()
socket.getaddrinfo("kubernetes.default.svc", 443)
assert "VERSION" in importlib.resources.files("mpibootstrap").joinpath("_version.py").read_text()
for name in ("libnss_wrapper.so", "libuid_wrapper.so"):
    ctypes.CDLL(name)
for program, flag in (("ssh", "-V"), ("scp", "-?"), ("sshd", "-?"), ("sftp-server", "-h")):
    wrapped = {{"LD_PRELOAD": "{BUNDLE}/lib/libnss_wrapper.so {BUNDLE}/lib/libuid_wrapper.so"}}
    listing = subprocess.check_output(
        ["{BUNDLE}/libexec/" + program, flag], env=wrapped | {{"LD_TRACE_LOADED_OBJECTS": "1"}}, text=True)
    assert all("{BUNDLE}/lib/" in line or "vdso" in line for line in listing.splitlines()), listing
print([line for line in open("/proc/self/maps") if ".so" in line and " {BUNDLE}/" not in line])
"""


def pod(
    image: str, *, bundle_from: str | None = None, env: dict[str, str] | None = None, **fields: object
) -> Object:
    container = {
        "name": "main",
        "image": image,
        "env": [{"name": k, "value": v} for k, v in (env or {}).items()],
    }
    spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container | fields]}
    if bundle_from:
        spec["volumes"] = [{"name": "bundle", "emptyDir": {}}]
        spec["containers"][0]["volumeMounts"] = [{"name": "bundle", "mountPath": BUNDLE, "subPath": "copy"}]
        spec["initContainers"] = [
            {
                "name": "copy",
                "image": bundle_from,
                "command": [PYTHON, "-c", COPY_BUNDLE],
                "volumeMounts": [{"name": "bundle", "mountPath": "/bundle"}],
            }
        ]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "test"}, "spec": spec}


def output_of(cluster: Cluster, manifest: Object, exit_code: int = 0) -> str:
    cluster.apply(manifest)
    cluster.until(
        lambda: cluster.get("pod", "test")["status"]["phase"] in ("Succeeded", "Failed"), "the end", 120
    )
    state = cluster.get("pod", "test")["status"]["containerStatuses"][0]["state"]
    assert state.get("terminated", {}).get("exitCode") == exit_code, state
    return cluster.logs("test", "main")


@pytest.fixture
def reporter(cluster: Cluster) -> str:
    folder = f"/agent{BUNDLE}/python/packages/mpibootstrap/cli"
    # A package is found before the module of the same name.
    files = {f"{folder}/main/__init__.py": REPORTER}
    return cluster.derive("mpibootstrap", files=files)


pytestmark = pytest.mark.usefixtures("namespace")


@pytest.mark.parametrize("name", ["openmpi4", "openmpi5", "mpich", INTEL, "oldglibc"])
def test_example_has_a_working_mpi_and_no_ssh(cluster: Cluster, name: str) -> None:
    script = (
        r"find / -xdev \( -name ssh -o -name sshd -o -name scp -o -name rsh \) ! -type d -path '*bin/*';"
        "mpirun -n 2 python3 /examples/hello.py"
    )
    env = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_plm_rsh_agent": "false",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    output = output_of(cluster, pod(cluster.image(name), command=["sh", "-c", script], env=env))
    assert output.splitlines() == ["rank 0 of 2 on test", "rank 1 of 2 on test", "sum of ranks: 1"]


def test_our_image_runs_the_command_line_with_no_privileges(cluster: Cluster) -> None:
    confined = {"runAsNonRoot": True, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    output = output_of(cluster, pod(cluster.image("mpibootstrap"), args=["--help"], securityContext=confined))
    assert "controller" in output


def test_wrapper_has_the_agent_on_its_path_with_the_licences(cluster: Cluster) -> None:
    script = f"mpibootstrap --help >/dev/null && cat {BUNDLE}/NOTICES"
    notices = output_of(cluster, pod(cluster.image("wrapper"), command=["sh", "-c", script]))
    for source in ("openssh", "glibc", "openssl", "python3", "musl", "nss-wrapper", "uid-wrapper"):
        assert f"Debian source package {source}" in notices
    for package in ("paramiko", "cryptography", "psutil", "kubernetes"):
        assert f"Python package {package}" in notices


@pytest.mark.parametrize("name", ["openmpi5", "oldglibc", "musl", "busybox"])
def test_bundle_uses_nothing_of_the_image_around_it(cluster: Cluster, name: str) -> None:
    manifest = pod(
        cluster.image(name),
        bundle_from=cluster.image("mpibootstrap"),
        command=[PYTHON, "-c", USE_BUNDLE],
        securityContext={"runAsUser": 1000730000, "readOnlyRootFilesystem": True},
    )
    assert output_of(cluster, manifest).strip() == "[]"


def test_launcher_hides_loader_settings_and_changes_nothing_else(cluster: Cluster, reporter: str) -> None:
    hidden = {"LD_PRELOAD": "/no/such.so", "LD_LIBRARY_PATH": "/a b", "OPENSSL_CONF": "", "LOCPATH": "/l"}
    kept = {"PYTHONHOME": "/nowhere", "LOCPATHS": "1", "OLD_X": "a\nb", "LC_CTYPE": "C"}
    stale = {"MPIBOOTSTRAP_SAVED_LOCPATH": "/stale"}
    # Python sets LC_CTYPE only where the image has a UTF-8 locale, as this one does.
    manifest = pod(
        cluster.image("openmpi4"),
        bundle_from=reporter,
        command=[f"{BUNDLE}/bin/mpibootstrap", "-c", "", "two words"],
        env=stale | hidden | kept,
    )
    seen = json.loads(output_of(cluster, manifest))
    assert seen["argv"] == ["-c", "", "two words"]
    assert not hidden.keys() & seen["env"].keys()
    assert seen["env"].items() >= ({f"MPIBOOTSTRAP_SAVED_{k}": v for k, v in hidden.items()} | kept).items()


def test_a_sigterm_while_python_starts_is_not_lost(cluster: Cluster) -> None:
    script = (
        f"(until [ /proc/1/exe -ef {PYTHON} ]; do :; done; kill -TERM 1) & "
        "exec mpibootstrap agent --await-name none.none.svc 20"
    )
    output = output_of(cluster, pod(cluster.image("wrapper"), command=["sh", "-c", script]), exit_code=143)
    assert "did not resolve" not in output


@pytest.mark.parametrize("name", ["openmpi5", "oldglibc", "musl"])
def test_hook_hands_a_hidden_entrypoint_to_the_agent(cluster: Cluster, reporter: str, name: str) -> None:
    entrypoint = ["/bin/greet" if name == "musl" else "/bin/bash", "", "two words", "long" * 5000]
    image = cluster.derive(name, entrypoint=entrypoint)
    seen = json.loads(output_of(cluster, pod(image, bundle_from=reporter, env={"LD_PRELOAD": HOOK})))
    assert seen["argv"] == ["agent", "--from-entrypoint", "--", *entrypoint]
    assert [name for name in seen["env"] if name.endswith(("LD_PRELOAD", "LC_CTYPE"))] == []


def test_hook_keeps_other_preloads_and_leaves_exec_alone(cluster: Cluster, reporter: str) -> None:
    env = {"LD_PRELOAD": f"{HOOK}:libm.so.6", "STAY": "1"}
    cluster.apply(pod(cluster.image("openmpi4"), bundle_from=reporter, env=env))
    line = cluster.until(lambda: cluster.kubectl("logs", "test", "main", check=False).stdout, "the report")
    assert json.loads(line)["env"]["MPIBOOTSTRAP_SAVED_LD_PRELOAD"] == "libm.so.6"
    assert (
        cluster.kubectl("exec", "test", "--", "bash", "-c", "printenv LD_PRELOAD; :").stdout == "libm.so.6\n"
    )


def test_hook_acts_in_a_shared_pid_namespace_when_told(cluster: Cluster, reporter: str) -> None:
    env = {"LD_PRELOAD": HOOK, "MPIBOOTSTRAP_SHARED_PIDS": "1"}
    manifest = pod(cluster.image("musl"), bundle_from=reporter, env=env)
    manifest["spec"]["shareProcessNamespace"] = True
    assert json.loads(output_of(cluster, manifest))["argv"][3:] == ["/bin/greet", "from", "the entrypoint"]


def test_hook_says_so_when_the_agent_cannot_run(cluster: Cluster) -> None:
    broken = cluster.derive("mpibootstrap", files={f"/agent{BUNDLE}/bin/mpibootstrap": "not a program"})
    manifest = pod(cluster.image("musl"), bundle_from=broken, env={"LD_PRELOAD": HOOK})
    (line,) = output_of(cluster, manifest, exit_code=126).splitlines()
    assert line.startswith(f"mpibootstrap: cannot run {BUNDLE}/bin/mpibootstrap: Permission denied")
