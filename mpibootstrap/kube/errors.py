"""Why a request failed. All are ClusterErrors, so a caller with nothing to add can let them pass."""

import json
import re
import ssl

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
        return ApiError(status, _without_kubelet_url(str(data["message"])), data.get("reason", ""), causes)
    except (ValueError, KeyError, TypeError, AttributeError):
        return ApiError(status, f"HTTP {status}: {body[:200].decode(errors='replace').strip()}")


def _without_kubelet_url(message: str) -> str:
    if found := re.match(r'Get "https://([^/"]+):\d+/containerLogs/[^"]*": (?:.*: )?(.*)', message):
        return f"the pod's node {found[1]} does not answer ({found[2]}). The pod may still be running"
    return message


def unreachable(server: str, error: Exception) -> Unreachable:
    return Unreachable(
        f"Cannot reach the cluster at {server}: {innermost(error)}. Check it with kubectl version."
    )


def innermost(error: BaseException) -> str:
    """urllib3's wrappers add only the names of its own objects."""
    while inner := error.__cause__ or next((arg for arg in error.args if isinstance(arg, Exception)), None):
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); the kubeconfig may be out of date"
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return re.sub(r"^\[SSL\b.*?\] | ?\(?_ssl\.c:\d+[:)] ?", "", words)
