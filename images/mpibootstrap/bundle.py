"""Assemble the image's files in /out from the programs of the build stage. docs/images.md has the layout."""

import os
import py_compile
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import Distribution
from pathlib import Path

import elf
import notices
import python_code

BUILD = Path(__file__).parent
OUT = Path("/out")
BUNDLE = Path("/opt/mpibootstrap")
LAUNCHER = BUNDLE / "launcher"
CONTROLLER = Path("/opt/mpibootstrap-controller")
PYTHON = BUNDLE / "python"
SYSTEM_LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))

PROGRAMS = [
    "/usr/bin/python3",
    "/usr/bin/ssh",
    "/usr/bin/scp",
    "/usr/sbin/sshd",
    "/usr/lib/openssh/sftp-server",
    "/usr/bin/eu-stack",
]
PROGRAMS_OF_NEWER_OPENSSH = ["/usr/lib/openssh/sshd-session", "/usr/lib/openssh/sshd-auth"]
# Nothing links with these. glibc opens libgcc_s when a thread exits.
LOADED_AT_RUN_TIME = ["libnss_wrapper.so", "libuid_wrapper.so", "libgcc_s.so.1"]
SELF_CHECK = """
import ctypes, hashlib, json, select, socket, ssl, subprocess, zlib
import kubernetes.config, paramiko, prometheus_client, psutil, rich.console, yaml
from cryptography.hazmat.primitives.asymmetric import ed25519
ed25519.Ed25519PrivateKey.generate()
foreign = [line for line in open("/proc/self/maps") if ".so" in line and " /out/" not in line]
assert not foreign, f"the bundle uses libraries of the build stage: {foreign}"
"""


def make_folders() -> None:
    """The files go under /out; links put them where they will run, here as in the image."""
    for path, real in (
        (BUNDLE, OUT / "agent" / BUNDLE.relative_to("/")),
        (CONTROLLER, OUT / "opt" / CONTROLLER.name),
    ):
        real.mkdir(parents=True)
        path.symlink_to(real)
    for name in ("bin", "lib", "libexec", "launcher", "python"):
        (BUNDLE / name).mkdir()
    for name in ("agent/usr/local/bin", "etc", "tmp"):
        (OUT / name).mkdir(parents=True)
    (OUT / "opt/mpibootstrap").symlink_to("../agent/opt/mpibootstrap")
    (OUT / "agent/usr/local/bin/mpibootstrap").symlink_to(BUNDLE / "bin/mpibootstrap")
    (OUT / "etc/passwd").write_text("mpibootstrap:x:65532:65532::/tmp:/nonexistent\n")
    (OUT / "etc/group").write_text("mpibootstrap:x:65532:\n")


def add_own_programs() -> None:
    compiler = ["musl-gcc", "-std=gnu11", "-Os", "-s", "-Wall", "-Wextra", "-Werror"]
    parts = [BUILD / f"{name}.c" for name in ("launcher", "copier", "fast_path")]
    subprocess.run([*compiler, "-static", *parts, "-o", BUNDLE / "bin/mpibootstrap"], check=True)
    no_libc = [
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-fno-builtin",
        "-fno-stack-protector",
        "-Wl,--hash-style=both",
    ]
    for name in ("entry", "hydra", "traceable"):
        hook = BUNDLE / f"lib/libmpibootstrap-{name}.so"
        subprocess.run([*compiler, *no_libc, BUILD / f"{name}.c", "-o", hook], check=True)
    py_compile.compile(str(BUILD / "start.py"), str(BUNDLE / "libexec/start.pyc"), "start.py", doraise=True)
    for shim in shutil.copytree(BUILD / "shims", BUNDLE / "shims").iterdir():
        shim.chmod(0o755)


def distributions() -> dict[str, Distribution]:
    found = python_code.installed(BUILD / "wheels")
    # paramiko does without it, but imports it where it can, which nearly doubles its own import.
    found.pop("invoke", None)
    return found


def add_python_code() -> dict[Path, list[Path]]:
    """Returns the extension modules, by the folder that their libraries belong in."""
    everything = distributions()
    core = python_code.with_dependencies(["psutil"], everything)
    launcher = python_code.with_dependencies(["paramiko", "cryptography"], everything) - core
    groups = [
        (core, PYTHON / "packages", BUNDLE / "lib"),
        (launcher, LAUNCHER, LAUNCHER / "lib"),
        (everything.keys() - core - launcher, CONTROLLER, CONTROLLER / "lib"),
    ]
    extensions = {}
    # Python reads an archive's whole index when a search first reaches it, so the large one comes late.
    search_path = [PYTHON / "start.zip", PYTHON / "extensions"]
    for names, folder, libraries in groups:
        search_path += python_code.add_packages([everything[name] for name in sorted(names)], folder)
        extensions[libraries] = sorted(folder.rglob("*.so"))
    # Behind the package's own folder, which pods do not get.
    at = search_path.index(PYTHON / "packages") + 1
    search_path[at:at] = [PYTHON / "agent.zip", PYTHON / "stdlib.zip"]
    python_code.add_stdlib(PYTHON / "stdlib.zip", PYTHON / "start.zip")
    for_pods, for_controller = python_code.add_extensions(PYTHON / "extensions", CONTROLLER)
    extensions[BUNDLE / "lib"] += for_pods
    extensions[CONTROLLER / "lib"] += for_controller
    # With this file beside it, Python looks nowhere else.
    (BUNDLE / "libexec/python3._pth").write_text("".join(f"{path}\n" for path in search_path))
    return extensions


def add_binaries(extensions: dict[Path, list[Path]]) -> list[Path]:
    """Returns the files of the build stage that were copied."""
    programs = [Path(name) for name in PROGRAMS] + [
        p for p in map(Path, PROGRAMS_OF_NEWER_OPENSSH) if p.exists()
    ]
    loader = elf.loader_of(programs[0])
    always = [loader, *(SYSTEM_LIBRARIES / name for name in LOADED_AT_RUN_TIME)]
    copied: dict[str, Path] = {}
    for folder, modules in extensions.items():
        libraries = elf.system_libraries(modules)
        if folder == BUNDLE / "lib":
            libraries += always + elf.system_libraries(programs + always[1:])
        for library in libraries:
            if library.name not in copied:
                copied[library.name] = library
                folder.mkdir(exist_ok=True)
                elf.confine_library(shutil.copy(library, folder / library.name), list(extensions))
        for module in modules:
            elf.strip(module)
            elf.confine_library(module, list(extensions))
    for program in programs:
        copy = shutil.copy(program, BUNDLE / "libexec" / program.name)
        elf.confine_program(copy, BUNDLE / "lib" / loader.name, list(extensions))
    # It is static.
    subprocess.run(["strip", "-o", BUNDLE / "libexec/py-spy", BUILD / "wheels/bin/py-spy"], check=True)
    return programs + list(copied.values())


def check_result() -> None:
    for program in (BUNDLE / "libexec").iterdir():
        # Any answer to an unknown option will do: a program that patchelf broke dies of a signal.
        if (
            os.access(program, os.X_OK)
            and subprocess.run([program, "-%"], capture_output=True).returncode < 0
        ):
            sys.exit(f"{program} crashes after patchelf; try a base with another version of patchelf")
    subprocess.run([BUNDLE / "libexec/python3", "-I", "-S", "-B", "-c", SELF_CHECK], check=True)


def main() -> None:
    make_folders()
    add_own_programs()
    copied = add_binaries(add_python_code())
    linked_in = [Path(sysconfig.get_path("stdlib"), "os.py"), *Path("/usr/lib").glob("*-linux-musl*/libc.a")]
    text = notices.text(BUILD / "LICENSE", copied + linked_in, distributions().values())
    (BUNDLE / "NOTICES").write_text(text)
    # So that the whole image, mounted at the bundle's path, is the bundle. containerd 2.1 ignores subPath.
    for entry in BUNDLE.iterdir():
        (OUT / entry.name).symlink_to(f"agent{entry}")
    subprocess.run(["chmod", "-R", "u=rwX,go=rX", OUT], check=True)
    (OUT / "tmp").chmod(0o1777)
    check_result()


if __name__ == "__main__":
    main()
