"""The Flyte plugin. Importing it registers the task type and its connector. See docs/flyte.md."""

from mpibootstrap.flyte import connector as _connector  # noqa: F401
from mpibootstrap.flyte.task import ParallelJob

__all__ = ["ParallelJob"]
