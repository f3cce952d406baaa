"""Skip what this machine cannot run, except in CI, where a skip would hide a broken set-up."""

import os

import pytest


def require(condition: object, reason: str) -> None:
    """Go on only if the condition holds. The reason says what is missing and how to get it."""
    if condition:
        return
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason} (a failure, not a skip, because CI=true)", pytrace=False)
    pytest.skip(reason, allow_module_level=True)
