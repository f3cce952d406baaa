"""Creating many pods: in turns, from a lagging cache, and no further than the first refusal."""

from dataclasses import replace

import pytest

from mpibootstrap.controller.actions import create
from mpibootstrap.controller.expectations import PodExpectations
from mpibootstrap.controller.plan.types import WriteError
from mpibootstrap.model.status import JobStatus
from tests.support.planning import decide, job, names, pending

SPEC = job(4)
BEGUN = decide(SPEC, JobStatus())


def test_pods_that_the_cache_has_not_seen_yet_are_not_made_again():
    creation = PodExpectations.of(BEGUN, "7")
    assert creation.rest_of(decide(SPEC, BEGUN.status), "7").first
    creation.made |= {0, 1}
    rest = creation.rest_of(decide(SPEC, BEGUN.status), "7")
    assert (names(rest.create), rest.first, creation.unfinished) == (["j-2", "j-3"], False, True)
    creation.made |= {2, 3}
    rest = creation.rest_of(decide(SPEC, BEGUN.status, [pending(0)]), "7")
    assert (rest.create, rest.timers.wake, creation.unfinished) == ([], creation.until, False)


def test_any_news_calls_for_a_live_look():
    partial = decide(SPEC, BEGUN.status, [pending(0)])
    creation = PodExpectations.of(partial, "7")
    assert creation.rest_of(partial, "7")
    assert not creation.rest_of(partial, "8")
    assert not creation.rest_of(decide(SPEC, BEGUN.status, [pending(0)], after=31), "7")
    assert not creation.rest_of(decide(SPEC, replace(BEGUN.status, attempt=1), [pending(0, attempt=1)]), "7")
    # The launcher was there at the live look, so it may have run.
    assert not creation.rest_of(decide(SPEC, BEGUN.status), "7")
    assert not creation.rest_of(decide(job(4, suspend=True), BEGUN.status, [pending(0)]), "7")


def test_every_item_is_written_once():
    written = []
    assert create.concurrently(written.append, iter(range(1000))) is None
    assert sorted(written) == list(range(1000))
    assert create.concurrently(written.append, []) is None


def test_a_refusal_an_error_or_the_end_of_the_turn_stops_the_writes(monkeypatch):
    def refuse(index):
        return WriteError("QuotaExceeded", "full", pod=f"j-{index}") if index >= 9 else None

    assert create.concurrently(refuse, range(10_000)).pod == "j-9"
    assert create.concurrently(lambda index: WriteError("r", "m", index == 5, f"j-{index}"), range(9)).final
    with pytest.raises(ZeroDivisionError):
        create.concurrently(lambda index: 1 / (index - 40) and None, range(10_000))
    monkeypatch.setattr(create, "_TURN_SECONDS", -1)
    written = []
    assert create.concurrently(written.append, range(10_000)) is None
    assert sorted(written) == list(range(16))


def test_a_launcher_may_begin_only_once_the_status_records_it_and_is_then_never_made_again():
    seen = decide(SPEC, BEGUN.status, [pending(0)])
    assert (seen.recorded, bool(seen.status.timeline.launcher)) == ((pending(0), "0 0"), True)
    # A new leader finds no pod at all.
    after = decide(SPEC, seen.status)
    assert (after.create, after.status.failure.reason, after.status.disruptions) == ([], "PodDeleted", 1)
    assert len(decide(SPEC, BEGUN.status).create) == 4
