"""Why a request failed. All are ClusterErrors, so a caller with nothing to add can let them pass."""

import json

from mpibootstrap.errors import ClusterError


class NoConfig(ClusterError):
    """There is no usable kubeconfig, and this is not a pod."""


class Unreachable(ClusterError):
    """No answer, or a broken one. A write may or may not have happened."""


class ApiError(ClusterError):
    """The server answered with an error. The text is the server's own."""

    def __init__(self, status: int, message: str, reason: str = "", causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        # Such as AlreadyExists, Conflict or Forbidden. Empty where no API server wrote the answer.
        self.reason = reason
        # Such as NamespaceTerminating or FieldValueInvalid.
        self.causes = causes


def from_answer(status: int, body: bytes) -> ApiError:
    try:
        data = json.loads(body)
        causes = tuple(each.get("reason", "") for each in (data.get("details") or {}).get("causes", ()))
        return ApiError(status, str(data["message"]), data.get("reason", ""), causes)
    except (ValueError, KeyError, TypeError, AttributeError):
        return ApiError(status, f"HTTP {status}: {body[:200].decode(errors='replace').strip()}")
