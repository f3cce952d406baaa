"""Jobs on a cluster."""

import contextlib
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cached_property

from mpibootstrap.batch.job import ID_LABEL, NAME_ANNOTATION
from mpibootstrap.batch.site import Site
from mpibootstrap.client import inspection, sitefile, users
from mpibootstrap.client.backends import api_errors, tasks
from mpibootstrap.client.backends.api_errors import explained
from mpibootstrap.client.backends.base import Event, Job, Notice, Reading
from mpibootstrap.client.backends.controller_presence import NoController
from mpibootstrap.client.backends.watch import JOBS, changes, owned_pods
from mpibootstrap.client.logs import pod_log
from mpibootstrap.client.logs.follow import follow
from mpibootstrap.client.manifest import manifests, mounts, other_objects, private_variables
from mpibootstrap.client.manifest.overrides import NO_IMAGE
from mpibootstrap.deadline import Deadline
from mpibootstrap.errors import ClusterError, InvalidJob, NotFound, Timeout
from mpibootstrap.kinds.registry import KUBEFLOW
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError, NoConfig
from mpibootstrap.kube.resources import Resource, resource_of
from mpibootstrap.model import arrays, kubeflow_pods, requests
from mpibootstrap.model.spec import JobSpec, Json, Role
from mpibootstrap.protocol import indexes

# On top of the pods' grace period, for a deletion or a suspend.
_STOP_SECONDS = 120
# An empty name would address every job.
_NAME = re.compile(r"[a-z0-9][-.a-z0-9]*")


class Cluster:
    """It reads the kubeconfig at first use, since a dry run can do without."""

    outlives_client = runs_images = True

    def __init__(self, namespace: str | None, context: str | None, kubeconfig: str | None) -> None:
        self._namespace, self._context, self._kubeconfig = namespace, context, kubeconfig

    @cached_property
    def api(self) -> Api:
        try:
            return Api(self._kubeconfig, self._context)
        except NoConfig as error:
            raise NoConfig(f"{error} `mpibootstrap run --local` needs no cluster.") from error

    @cached_property
    def namespace(self) -> str:
        return self._namespace or self.api.namespace

    def published_site(self) -> Site | None:
        return sitefile.published(self.api, self.namespace)

    def notes_on(self, others: list[Json]) -> list[str]:
        return other_objects.notes(self.api, self.namespace, others)

    def create(self, manifest: Json) -> Job:
        manifest, name, values = private_variables.split(manifests.prepare(manifest, self.namespace)[0])
        mounts.annotate(manifest, requests.USER, users.login_name())
        job = self._create_job(manifest)
        try:
            # After the job, which must own it. Its pods take longer to start than this.
            if values:
                self.api.create(private_variables.secret(job.spec, name, values))
        except BaseException as error:
            with contextlib.suppress(ClusterError):
                self.delete(job)
            if not isinstance(error, ApiError):
                raise
            raise ClusterError(
                f"Nothing was submitted: the Secret for the job's variables was refused ({error.message}). "
                "Ask for the right to create Secrets, or pass no variables, as with sbatch --export=NONE."
            ) from None
        return job

    def _create_job(self, manifest: Json) -> Job:
        manifest, spec = manifests.prepare(manifest, self.namespace)
        if any(role.container["image"] == NO_IMAGE for role in spec.roles):
            raise InvalidJob("A job on a cluster needs an image. Give one, or run it locally.")
        for role in spec.roles:
            self._try_template(spec, role)
        try:
            return Job(self.api.create(manifest, strict=True))
        except ApiError as error:
            if error.reason == "AlreadyExists":
                raise InvalidJob(
                    f"A job named {spec.name} exists already in namespace {self.namespace}. "
                    f"Choose another name, or remove it with: mpibootstrap delete {spec.name}"
                ) from error
            if re.search(r'unknown field "spec\.(array|files\.|startAfter|setup|runPolicy\.)', error.message):
                raise ClusterError(
                    f"The controller is older than this client. Upgrade it with: {api_errors.INSTALL}"
                ) from error
            raise api_errors.explain(error, self.namespace) from error

    def await_pickup(self, job: Job) -> Job:
        try:
            events = changes(self.api, job)
            return next(each for each in events if isinstance(each, Job) and each.manifest.get("status"))
        except NoController as error:
            # Or it would start whenever a controller appears, with nobody expecting it.
            with contextlib.suppress(ClusterError):
                self.api.delete(JOBS, job.namespace, job.name, job.uid)
                error = NoController(f"{error} The job was removed.")
            raise error from None

    def get(self, name: str) -> Job:
        try:
            return self._job(name)
        except NotFound:
            # A task as Slurm or PBS names it, or one that has no job yet.
            found, array = re.fullmatch(r"(.+?)(?:[-_](\d{1,9})|\[(\d{1,9})\](\..*)?)", name), None
            with contextlib.suppress(NotFound):
                array = self._job(found[1]) if found else None
            if not (found and array and array.is_array):
                raise
        return self.task(array, int(found[2] or found[3]))

    def task(self, array: Job, index: int) -> Job:
        return tasks.find(self.api, array, index)

    def _job(self, name: str) -> Job:
        with contextlib.suppress(NotFound), explained(self.namespace):
            if _NAME.fullmatch(name):
                return Job(self.api.get(JOBS, self.namespace, name))
        bare = name.rpartition("/")[2]
        with explained(self.namespace):
            named = (
                self.kubeflow_jobs(self.namespace, f"metadata.name={bare}") if _NAME.fullmatch(bare) else []
            )
            found = [job for job in named if name.lower() in (job.name, job.title)]
            if found[1:]:
                raise NotFound(f"Two jobs are called {name!r}. Give {found[0].title} or {found[1].title}.")
            return found[0].renewed(found[0].manifest) if found else self._batch_job(name)

    def kubeflow_jobs(self, namespace: str, fields: str = "", labels: str = "") -> list[Job]:
        """Whichever controller they are for."""
        resources = (Resource(kind.api_version, kind.plural) for kind in KUBEFLOW.values())
        return [Job(obj) for each in resources for obj in self.api.visible(each, namespace, labels, fields)]

    def _batch_job(self, given: str) -> Job:
        """By what Slurm's users call it: its ID, or its --job-name."""
        jobs = self.api.visible(JOBS, self.namespace, f"{ID_LABEL},!{arrays.LABEL}")
        found = [job for job in jobs if job["metadata"]["labels"][ID_LABEL] == given] or [
            job for job in jobs if job["metadata"].get("annotations", {}).get(NAME_ANNOTATION) == given
        ]
        if len(found) > 1:
            names = ", ".join(job["metadata"]["name"] for job in found[:10])
            raise NotFound(f"{len(found)} jobs are called {given!r}. Give one of their names: {names}")
        if found:
            return Job(found[0])
        for array in (job for job in map(Job, jobs) if job.is_array and re.fullmatch("[0-9]{1,18}", given)):
            # Each task also has an ID of its own, as indexes.job_id gives it.
            every = sorted(indexes.parse(array.raw_spec["array"]["indexes"]))
            number = array.manifest["metadata"]["labels"][ID_LABEL]
            if number.isdecimal() and 0 <= (place := int(given) - int(number) - 1) < len(every):
                return self.task(array, every[place])
        raise api_errors.no_job(given, self.namespace)

    def jobs(self, all_namespaces: bool = False, labels: str = "", with_tasks: bool = False) -> list[Job]:
        scope = "" if all_namespaces else self.namespace
        labels = labels if with_tasks else f"!{arrays.LABEL},{labels}".rstrip(",")
        with explained(self.namespace):
            found = [
                *map(Job, self.api.list(JOBS, scope, labels).items),
                *self.kubeflow_jobs(scope, labels=labels),
            ]
        ours = (job for job in found if job.kind.takes(job.manifest))
        return [job for job in ours if requests.HELPER not in job.manifest["metadata"].get("annotations", {})]

    def watch(self, job: Job, deadline: Deadline | None = None) -> Iterator[Job | Notice]:
        for event in () if job.uid else tasks.await_job(self.api, job, deadline):
            job = event if isinstance(event, Job) else job
            yield event
        for event in changes(self.api, job, deadline) if job.uid else [job]:
            yield event
            if isinstance(event, Job) and event.status.finished:
                return

    def read_log(self, job: Job, pod: str, labels: bool = False) -> Iterator[Event]:
        if not job.uid:
            raise NotFound(f"Task {job.name} has no log. {job.status.message}".rstrip(".") + ".")
        return pod_log.read(self.api, job, pod, labels)

    def follow(self, job: Job, pods: Sequence[str], reading: Reading) -> Generator[Event, None, None]:
        for event in () if job.uid else tasks.await_job(self.api, job):
            job = event if isinstance(event, Job) else job
            yield event
        if job.uid:
            yield from follow(self.api, job, pods, self.watch(job), reading)

    def inspect(self, name: str, topic: str, threads: bool = False) -> dict[str, Json | None]:
        return inspection.ask(self.api, self.get(name), {"topic": topic, "threads": threads})

    def set_suspended(self, job: Job, suspended: bool, timeout: float | None) -> None:
        if job.status.finished:
            raise InvalidJob(f"Job {job.name} has ended, so there is nothing to change.")
        _require_job(job)
        patch = {"metadata": {"uid": job.uid}, "spec": {"runPolicy": {"suspend": suspended}}}
        with explained(job.namespace):
            job = job.renewed(self.api.patch(resource_of(job.manifest), job.namespace, job.name, patch))
        if timeout == 0:
            return None
        generation, deadline = job.manifest["metadata"]["generation"], _deadline(job, timeout)
        for event in self.watch(job, deadline):
            if isinstance(event, Job) and (event.status.observed_generation or 0) >= generation:
                if event.status.finished:
                    raise InvalidJob(f"Job {job.name} has ended meanwhile.")
                if (event.status.phase == "Suspended") == suspended:
                    return self._await_no_pods(event, deadline) if suspended else None
        raise Timeout(f"Job {job.name} has not changed yet. See: mpibootstrap status {job.name}")

    def annotate(self, job: Job, annotations: Mapping[str, str | None]) -> Job:
        """None removes one."""
        patch = {"metadata": {"uid": job.uid, "annotations": annotations}}
        with explained(job.namespace):
            return job.renewed(self.api.patch(resource_of(job.manifest), job.namespace, job.name, patch))

    def cancel(self, job: Job, timeout: float | None) -> Job:
        if not (job.status.finished or job.uid):
            tasks.cancel_one(self.api, job)
        elif not job.status.finished:
            job = self.annotate(job, {requests.CANCEL: job.uid})
        if timeout == 0:
            return job
        deadline = _deadline(job, timeout)
        job = [each for each in self.watch(job, deadline) if isinstance(each, Job)][-1]
        if not job.status.finished:
            raise Timeout(f"No controller has cancelled job {job.name} yet. See: mpibootstrap doctor")
        self._await_no_pods(job, deadline, but=("Succeeded", "Failed"))
        return job

    def delete(self, job: Job) -> None:
        _require_job(job)
        # In the foreground, so that the job is the last thing to go.
        with explained(job.namespace):
            self.api.delete(
                resource_of(job.manifest), job.namespace, job.name, job.uid, propagation="Foreground"
            )

    def await_gone(self, job: Job, timeout: float | None) -> None:
        if timeout == 0:
            return
        with contextlib.suppress(NotFound):
            for _ in changes(self.api, job, _deadline(job, timeout)):
                pass
            raise self._still_there(job)

    def _await_no_pods(self, job: Job, deadline: Deadline, but: Sequence[str] = ()) -> None:
        """but: the phases of pods that may stay."""
        with explained(job.namespace):
            for _ in deadline.polls(0.3):
                if all(pod["status"].get("phase") in but for pod in owned_pods(self.api, job)):
                    return
        raise self._still_there(job)

    def _still_there(self, job: Job) -> Timeout:
        left: list[str] = []
        with contextlib.suppress(ClusterError):
            left = [pod["metadata"]["name"] for pod in owned_pods(self.api, job)]
        if not left:
            what = f"{job.manifest['kind'].lower()} {job.name}"
            return Timeout(f"Job {job.name} is still being deleted. See: kubectl describe {what}")
        return Timeout(
            f"Job {job.name} still has {len(left)} stopping pods. A lost node or a finalizer can hold one. "
            f"See: kubectl describe pod --namespace {job.namespace} {left[0]}"
        )

    def _try_template(self, job: JobSpec, role: Role) -> None:
        """Only the API server knows every pod field. Its other refusals are the controller's to report."""
        if job.kubeflow:
            # Its containers may mount volumes that only the controller adds.
            role = kubeflow_pods.with_kubeflow_conventions(
                job, next(each for each in job.members if each.role is role), 0
            ).role
        meta = {**role.template.get("metadata", {}), "name": job.name, "namespace": job.namespace}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": role.template["spec"]}
        try:
            self.api.create(pod, dry_run=True, strict=True)
        except ApiError as error:
            _, undecodable, fault = error.message.partition("cannot be handled as a Pod: ")
            if error.status == 422 and any(cause.startswith("FieldValue") for cause in error.causes):
                fault = error.message.partition("is invalid: ")[2]
            elif not undecodable:
                return
            place = "spec.template" if role.runs_ranks else "spec.launcher.template"
            place = f"The {role.name.title()}'s template" if job.kubeflow else place
            fault = fault.removeprefix("strict decoding error: ")
            raise InvalidJob(f"{place} is not a valid pod on this cluster: {fault}.") from error


def _deadline(job: Job, timeout: float | None) -> Deadline:
    return Deadline(job.grace_period + _STOP_SECONDS if timeout is None else timeout)


def _require_job(job: Job) -> None:
    if not job.uid:
        raise InvalidJob(
            f"Task {job.name} has no job of its own, so it can only be cancelled. "
            "Name its array to act on all tasks."
        )
