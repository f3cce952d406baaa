"""spec.array of a ParallelJob."""

from mpibootstrap.errors import InvalidJob
from mpibootstrap.kinds.openapi import field, integer, record, show
from mpibootstrap.model import arrays
from mpibootstrap.model.spec import MAX_NAME_LENGTH, Array, Json
from mpibootstrap.protocol import indexes

ARRAY = record(
    f"Runs the job once for each index, as a job NAME-INDEX with the variable {indexes.VARIABLE}.",
    {
        "indexes": field(
            "string",
            f"Such as 0-9, 1,3,5 or 0-99:4. At most {indexes.MAX_TASKS:,} of them.",
            minLength=1,
            maxLength=16384,
        ),
        "parallelism": integer("The most tasks at a time. It can change while the array runs.", 1),
    },
    required=["indexes"],
)
FIXED: Json = {
    "rule": "has(self.array) ? has(oldSelf.array) && self.array.indexes == oldSelf.array.indexes "
    ": !has(oldSelf.array)",
    "message": "cannot be added or removed, and its indexes cannot change; make the job again",
    "fieldPath": ".array",
}


def to_array(name: str, spec: Json) -> Array | None:
    if (given := spec.get("array")) is None:
        return None
    try:
        found = indexes.parse(given["indexes"])
    except ValueError as error:
        raise InvalidJob(f"spec.array.indexes cannot be {show(given['indexes'])}: {error}.") from None
    if len(last := arrays.task_name(name, max(found))) > MAX_NAME_LENGTH:
        raise InvalidJob(
            f"metadata.name is too long: a task's, {last}, can have {MAX_NAME_LENGTH} characters."
        )
    if "files" in spec and not spec["files"].get("workspace"):
        raise InvalidJob(
            "An array's tasks share their folder, so it cannot have copies. Make a workspace with "
            "`mpibootstrap workspace create`, and leave out --files."
        )
    return Array(found, given.get("parallelism"))
