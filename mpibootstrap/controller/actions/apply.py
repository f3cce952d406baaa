"""Carries out a plan's writes to objects that exist. Each names a UID, so it cannot hit a namesake."""

import functools
import logging
from collections.abc import Callable

from mpibootstrap.controller.actions.create import concurrently
from mpibootstrap.controller.plan import pod_state
from mpibootstrap.controller.plan.cleanup import PodDeletions
from mpibootstrap.controller.plan.pod_state import PodState
from mpibootstrap.controller.plan.types import Plan, WriteError
from mpibootstrap.kube.api import Api
from mpibootstrap.kube.errors import ApiError
from mpibootstrap.kube.resources import PODS, Resource
from mpibootstrap.model import gang, kueue, names, times, transfer_pod
from mpibootstrap.model.spec import ControllerConfig, JobSpec, Json
from mpibootstrap.protocol import layout, reasons

log = logging.getLogger(__name__)


def release(api: Api, job: JobSpec, attempt: int, plan: Plan, config: ControllerConfig) -> None:
    """These names hold the job's UID."""
    targets = []
    if plan.release_pod_group:
        targets.append((Resource(gang.api_version(config), "podgroups"), names.attempt_name(job, attempt)))
    targets += [(Resource("v1", plural), transfer_pod.name(job)) for plural in plan.files.delete]
    for resource, name in targets:
        try:
            api.delete(resource, job.namespace, name)
        except ApiError as error:
            if error.status != 403:
                raise
            # Asking again would not help, and the job must go on.
            log.warning("cannot release %s: %s", resource.plural, error)


def tell_launcher(api: Api, namespace: str, plan: Plan) -> None:
    """In one patch, so that the launcher never reads a new attempt with old addresses."""
    news = {layout.RECORDED_ANNOTATION: plan.recorded, layout.ADDRESSES_ANNOTATION: plan.addresses}
    if told := plan.recorded or plan.addresses:
        _patch(api, namespace, told[0], {"annotations": {key: each[1] for key, each in news.items() if each}})


def free_from_kueue(api: Api, namespace: str, plan: Plan) -> None:
    """Lifts its gates from pods that may start, and its finalizer from pods that have ended."""

    def write(pod: PodState) -> None:
        if pod.deleted_at is None:
            gates = [{"name": name, "$patch": "delete"} for name in pod.gates_to_lift]
            _patch(api, namespace, pod, {}, {"schedulingGates": gates})
        else:
            _patch(api, namespace, pod, {"$deleteFromPrimitiveList/finalizers": [kueue.FINALIZER]})

    concurrently(write, (*plan.lift_gates, *plan.remove_finalizers))


def end_pods(api: Api, namespace: str, todo: PodDeletions) -> WriteError | None:
    def delete(pod: PodState, grace_period: int | None = None) -> None:
        api.delete(PODS, namespace, pod.name, pod.uid, grace_period)

    def stop(pod: PodState) -> None:
        # The one way to end a pod's containers, with their grace period, and keep their logs.
        note = {pod_state.STOPPED_ANNOTATION: times.exact_stamp(todo.timers.now)}
        _patch(api, namespace, pod, {"annotations": note}, {"activeDeadlineSeconds": 1})

    def write(item: tuple[Callable[[PodState], None], PodState]) -> WriteError | None:
        action, pod = item
        try:
            action(pod)
        except ApiError as error:
            if error.status >= 500 or error.status == 429:
                raise
            return WriteError(reasons.PODS_STUCK, f"Cannot end pod {pod.name}: {error}"[:900], pod=pod.name)
        return None

    force = functools.partial(delete, grace_period=0)
    groups: list[tuple[Callable[[PodState], None], list[PodState]]] = [
        (delete, todo.delete),
        (stop, todo.stop),
        (force, todo.force),
    ]
    return concurrently(write, ((action, pod) for action, pods in groups for pod in pods))


def _patch(api: Api, namespace: str, pod: PodState, meta: Json, spec: Json | None = None) -> None:
    body = {"metadata": {"uid": pod.uid, **meta}, **({"spec": spec} if spec else {})}
    try:
        api.patch(PODS, namespace, pod.name, body, style="strategic-merge")
    except ApiError as error:
        replaced = error.status in (409, 422) and "uid" in error.message.lower()
        if error.status != 404 and not replaced:
            raise
