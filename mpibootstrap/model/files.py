"""A job's uploaded folder, and the state of the store that holds it."""

from dataclasses import dataclass, field
from typing import Any, Literal

Phase = Literal["Uploading", "Ready", "Recovering", "Released", "Expired", "Lost"]


@dataclass(frozen=True)
class Files:
    path: str
    claim_name: str = ""
    keep_seconds: int = 7 * 86400
    upload_timeout_seconds: int = 4 * 3600
    resources: dict[str, Any] = field(default_factory=dict)
    # Of the store's pod. The controller fills it in just before it builds pods.
    address: str = ""
