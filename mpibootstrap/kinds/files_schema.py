"""spec.files: its schema, and what it says."""

import posixpath

from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds import template
from mpibootstrap.kinds.openapi import RULES, field, integer, record, show
from mpibootstrap.model.files import Files
from mpibootstrap.model.spec import Json

_PATH_RULE = "must be an absolute path below /, with no colon"

FILES = record(
    "A folder that is uploaded to every pod, and whose changes can be fetched. Pods wait for the upload.",
    {
        "path": field(
            "string",
            "Where each pod has its copy. It is the working folder unless the container names one.",
            maxLength=1024,
            **{RULES: [{"rule": "self.matches('^/[^/:][^:]*$')", "message": _PATH_RULE}]},
        ),
        "claimName": field(
            "string",
            "A PersistentVolumeClaim for the store. With none, its files end with its pod.",
            maxLength=253,
        ),
        "keepSeconds": integer(
            "The store is removed this long after the job ends.", 0, default=Files.keep_seconds
        ),
        "uploadTimeoutSeconds": integer(
            "The job fails if the upload is not complete in this time.",
            1,
            default=Files.upload_timeout_seconds,
        ),
        "resources": record(
            "The store's size, where a LimitRange refuses the default one.",
            {"requests": template.AMOUNTS, "limits": template.AMOUNTS},
        ),
    },
    required=["path"],
)

# The store is made once, so not even a suspend can change what it was made from.
FIXED: Json = {
    "rule": "has(self.files) ? has(oldSelf.files) && self.files.path == oldSelf.files.path && "
    "(has(self.files.claimName) ? self.files.claimName : '') == "
    "(has(oldSelf.files.claimName) ? oldSelf.files.claimName : '') : !has(oldSelf.files)",
    "message": "cannot be added or removed, and its path and claimName cannot change; make the job again",
    "fieldPath": ".files",
}


def to_files(spec: Json) -> Files | None:
    """From a spec that conforms to its schema."""
    if "files" not in spec:
        return None
    given = spec["files"]
    path = posixpath.normpath(given["path"])
    if not path.startswith("/") or path[1:2] in ("", "/") or ":" in path or not path.isprintable():
        raise InvalidJob(f"spec.files.path {_PATH_RULE}, not {show(given['path'])}.")
    resources = given.get("resources", {})
    for side, amounts in resources.items():
        template.check_amounts(amounts, f"spec.files.resources.{side}")
    return Files(
        path, given.get("claimName", ""), given["keepSeconds"], given["uploadTimeoutSeconds"], resources
    )
