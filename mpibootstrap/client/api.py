"""The public Client."""

import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

from mpibootstrap.batch import reading, slurm
from mpibootstrap.batch import script as scripts
from mpibootstrap.batch.site import Site
from mpibootstrap.batch.start_after import begin as read_begin
from mpibootstrap.batch.start_after import dependency as read_dependency
from mpibootstrap.client import sitefile
from mpibootstrap.client.backends.base import Backend, Choice, Folder, Job, Notice, fetch_and_warn
from mpibootstrap.client.backends.cluster_files import ClusterBackend
from mpibootstrap.client.install import deployment, installation
from mpibootstrap.client.logs import selection
from mpibootstrap.client.manifest import (
    batch_script,
    builder,
    manifests,
    mounts,
    overrides,
    start_after,
    trainjobs,
)
from mpibootstrap.client.transfer.observer import Observer
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import Error, InvalidJob, Timeout
from mpibootstrap.kube.api import Api
from mpibootstrap.model.status import JobStatus
from mpibootstrap.protocol import layout, stacks

log = logging.getLogger("mpibootstrap")


class Client:
    """Jobs in one namespace of a cluster or, with local=True, on this machine.

    The cluster is found as kubectl finds it. Every method raises only subclasses of mpibootstrap.Error.
    """

    def __init__(
        self,
        *,
        namespace: str | None = None,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
        local: bool = False,
    ) -> None:
        self._backend: Backend
        self._cluster, self._namespace = None, namespace
        self._connect: Callable[[], Api] = lambda: Api(os.fspath(kubeconfig or ""), context)
        if local:
            # It needs Linux, and its imports are slow.
            from mpibootstrap.client.backends.local import LocalBackend

            self._backend = LocalBackend(namespace)
        else:
            self._backend = self._cluster = ClusterBackend(namespace, context, os.fspath(kubeconfig or ""))
            # So that a missing kubeconfig shows here.
            api = self._cluster.api
            self._connect = lambda: api

    def submit(
        self,
        job: Mapping[str, Any] | str | os.PathLike[str],
        *,
        upload: str | os.PathLike[str] | None = None,
        workspace: str | None = None,
        files: str | None = None,
        site: str | os.PathLike[str] | None = None,
        partition: str | None = None,
        dependency: str | None = None,
        begin: str | None = None,
    ) -> str:
        """Starts a job, from a manifest or the path of one, and returns its name.

        upload: a folder that the job starts in. Its pods share it on the workspace, which is a claim.
        With files="copies", each has a copy instead.
        dependency and begin are as for sbatch, such as "afterok:NAME" and "16:00".
        """
        job, others = (job, []) if isinstance(job, Mapping) else manifests.load_one(job)
        job, *others = trainjobs.converted([manifests.plain(job), *others], self._connect, self._namespace)
        if others:
            log.warning("only the job is submitted, not %s", ", ".join(map(manifests.title, others)))
        backend, (manifest, _) = self._backend, manifests.prepare(job)
        known = self._site(site) if upload is not None or partition else None
        builder.in_partition(manifest, known, partition, by_default=False)
        self._place(upload, choice := Choice(known, workspace, files), manifest)
        try:
            after = read_dependency(dependency) if dependency else None, begin and read_begin(begin)
        except ValueError as error:
            raise InvalidJob(f"Cannot read dependency or begin: {error}.") from None
        start_after.add(backend, manifest, choice, *after)
        return backend.await_pickup(backend.submit(manifest, upload, Observer())).name

    def sbatch(
        self,
        script: str | os.PathLike[str],
        args: Sequence[str] = (),
        *,
        upload: Folder | None = None,
        workspace: str | None = None,
        files: str | None = None,
        volumes: Sequence[str] = (),
        site: str | os.PathLike[str] | None = None,
        **flags: object,
    ) -> str:
        """Starts a Slurm, PBS or plain script in upload or the current folder, and returns the job's name.

        flags are sbatch's long ones, such as ntasks_per_node=4 or image="my/image". True sets a switch.
        """
        backend, path = self._backend, os.fspath(script)
        if isinstance(args, str) or isinstance(volumes, str):
            raise InvalidJob("args and volumes are lists, with an item for each argument or volume.")
        if unknown := [name for name in flags if name.replace("_", "-") not in slurm.NAMES]:
            raise InvalidJob(f"sbatch has no flag --{unknown[0].replace('_', '-')}.")
        stated = [
            (name.replace("_", "-"), value)
            for name, value in flags.items()
            if value is not None and value is not False
        ]
        with manifests.blame(path):
            text = scripts.read(manifests.read_file(path, scripts.MAX_BYTES))
            request = reading.read(
                text, [(name, "" if value is True else str(value)) for name, value in stated]
            )
        given = batch_script.submission(text, os.path.basename(path), path, [*map(str, args)])
        here = batch_script.current_folder() if upload is None else mounts.folder_path(upload)
        choice = Choice(self._site(site), workspace, files, volumes=volumes)
        manifest = batch_script.manifest(backend, given, request, here, choice, Observer())
        return backend.await_pickup(backend.submit(manifest, here, Observer())).name

    def fetch(self, name: str, *, to: str | os.PathLike[str] | None = None) -> Sequence[str]:
        """Brings a job's outputs to the folder that was uploaded, and returns the paths that it wrote."""
        fetched = fetch_and_warn(self._backend, self._backend.get(name), to)
        return [
            os.path.join(fetched.folder, path)
            for path in fetched.written
            if not path.startswith(layout.LOGS_DIR)
        ]

    def run(
        self,
        function: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        image: str | None = None,
        nodes: int = 1,
        nproc_per_node: int | str = "auto",
        launch: str = "Torchrun",
        env: Mapping[str, str] | None = None,
        cpu: float | str | None = None,
        memory: int | str | None = None,
        gpu: int | str | None = None,
        queue: str | None = None,
        priority_class: str | None = None,
        customize: Callable[[dict[str, Any]], object] | None = None,
        timeout: float | None = None,
        upload: Folder | None = None,
        workspace: str | None = None,
        files: str | None = None,
        site: str | os.PathLike[str] | None = None,
        partition: str | None = None,
        **settings: Any,
    ) -> Any:
        """Calls the function in every rank of a new job, and returns rank 0's result or raises JobFailed.

        The ranks' output goes to sys.stdout. customize may edit the manifest in place before it is
        submitted. With upload, the function runs in that folder and what it writes comes back. settings are
        those of parallel_job. A job that failed is kept for a day, and any other is deleted.
        """
        # Only this method needs cloudpickle.
        from mpibootstrap.client.function import function_job as calls

        shape = {"image": image, "nodes": nodes, "nproc_per_node": nproc_per_node, "launch": launch}
        python = "python3" if self._backend.runs_images else sys.executable
        warn = upload is None and self._backend.runs_images
        sizes = {"cpu": cpu, "memory": memory, "gpu": gpu}
        manifest = calls.build(
            function, args, kwargs or {}, python, warn, **shape, **sizes, env=env, **settings
        )
        if "array" in manifest["spec"]:
            raise InvalidJob("run returns one result, so it takes no array. Use parallel_job and submit.")
        known = self._site(site)
        builder.in_partition(manifest, known, partition, by_default=self._backend.runs_images)
        overrides.set_queue(manifest, queue, priority_class)
        place = functools.partial(self._place, upload, Choice(known, workspace, files))
        return calls.run(self._backend, manifest, upload, (customize, place), timeout)

    def status(self, name: str) -> JobStatus:
        return self._backend.get(name).status

    def list(self) -> dict[str, JobStatus]:
        """Every job's status, by name."""
        return {job.title: job.status for job in self._backend.jobs()}

    def wait(self, name: str, *, timeout: float | None = None) -> JobStatus:
        """The status once the job has succeeded or failed. After a Timeout the job runs on."""
        deadline, job = Deadline(timeout), self._backend.get(name)
        for event in self._backend.watch(job, deadline):
            if isinstance(event, Job):
                job = event
            else:
                log.warning("%s: %s", name, event.text)
        if not job.status.finished:
            state = f"{job.status.phase} ({job.status.message})" if job.status.message else job.status.phase
            raise Timeout(f"Job {name} is still {state} after {timeout:g} s.")
        return job.status

    def logs(
        self,
        name: str,
        *,
        pod: str | None = None,
        follow: bool = False,
        rank: int | None = None,
        tail: int | None = None,
        tag_output: bool = False,
    ) -> Iterator[bytes]:
        """The job's output, or one pod's or rank's, in pieces of any size. With follow, to its end."""
        wanted = selection.Selection(pod, rank, False, tag_output, tail)
        return _only_output(name, selection.output(self._backend, self._backend.get(name), wanted, follow))

    def stacks(self, name: str, *, threads: bool = False) -> str:
        """Where each rank of a running job is, as `mpibootstrap stacks` prints it."""
        return stacks.text(stacks.merge(self._backend.inspect(name, "stacks", threads)))

    def suspend(self, name: str, *, timeout: float | None = None) -> None:
        """Returns once the job's pods are gone."""
        self._backend.set_suspended(self._backend.get(name), True, timeout)

    def resume(self, name: str, *, timeout: float | None = None) -> None:
        """Returns once the controller has begun a new attempt."""
        self._backend.set_suspended(self._backend.get(name), False, timeout)

    def cancel(self, name: str, *, timeout: float | None = None) -> JobStatus:
        """Stops the job, and keeps its record, log and files. Its ranks get SIGTERM and the grace period."""
        return self._backend.cancel(self._backend.get(name), timeout).status

    def delete(self, name: str, *, timeout: float | None = None, discard_outputs: bool = False) -> None:
        """Returns once the job and all that it made are gone. Its ranks get SIGTERM and the grace period.

        Without discard_outputs, it raises InvalidJob if outputs that were not fetched would go with it.
        """
        job = self._backend.get(name)
        self._backend.before_delete(
            job, timeout, Observer(), "" if discard_outputs else "discard_outputs=True"
        )
        self._backend.delete(job)
        self._backend.await_gone(job, timeout)

    def install(
        self,
        image: str,
        *,
        namespace: str = deployment.NAMESPACE,
        agent_image: str | None = None,
        pull_policy: str | None = None,
        pull_secrets: Sequence[str] | None = None,
        watch_namespace: str | None = None,
        isolate: bool | None = None,
        take_turns: bool | None = None,
        gang_scheduler: str | None = None,
        qps: int | None = None,
        replicas: int | None = None,
        timeout: float = 180,
        mpijobs: str | None = None,
        pytorchjobs: str | None = None,
        reset: bool = False,
    ) -> None:
        """Installs or upgrades the controller, and returns once it is ready.

        A setting that is None stays as it was installed or, with reset, takes its default.
        """
        secrets = [pull_secrets] if isinstance(pull_secrets, str) else pull_secrets
        given = {
            "image": image,
            "agent_image": agent_image,
            "pull_policy": pull_policy,
            "pull_secrets": None if secrets is None else tuple(secrets),
            "watch_namespace": watch_namespace,
            "isolate": isolate,
            "take_turns": take_turns,
            "gang_scheduler": gang_scheduler,
            "qps": qps,
            "replicas": replicas,
            "mpijobs": mpijobs,
            "pytorchjobs": pytorchjobs,
        }
        _, notes = installation.install(self._for_install().api, namespace, given, reset, timeout, log.info)
        for note in notes:
            log.warning("%s", note)

    def uninstall(
        self, *, namespace: str = deployment.NAMESPACE, purge: bool = False
    ) -> dict[str, JobStatus]:
        """Removes the controller. Returns the jobs that had not finished, by NAMESPACE/NAME."""
        live = installation.uninstall(self._for_install(), namespace, purge)
        return {f"{job.namespace}/{job.title}": job.status for job in live}

    def _for_install(self) -> ClusterBackend:
        if self._cluster is None:
            raise Error("A local client has no controller to install or remove. Leave out local=True.")
        return self._cluster

    def _site(self, given: str | os.PathLike[str] | None) -> Site | None:
        return sitefile.find(os.fspath(given) if given else None, self._backend)

    def _place(self, upload: Folder | None, choice: Choice, manifest: dict[str, Any]) -> None:
        if upload is not None:
            self._backend.place(manifest, mounts.folder_path(upload), choice, Observer())
        elif choice.workspace or choice.files:
            raise InvalidJob("workspace and files are for a job with a folder. Give upload too.")


def _only_output(name: str, events: Generator[bytes | Notice | Job, None, None]) -> Iterator[bytes]:
    with contextlib.closing(events):
        for event in events:
            if isinstance(event, Notice):
                log.warning("%s: %s", name, event.text)
            elif isinstance(event, bytes) and event:
                yield event
