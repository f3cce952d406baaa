"""The work queue and the rate limit, on a virtual clock."""

from mpibootstrap.kube.queue import WorkQueue
from mpibootstrap.kube.rate_limit import RateLimit, Throttle

A, B = ("ns", "a"), ("ns", "b")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_keys_merge_and_one_in_hand_comes_back_only_when_done():
    queue = WorkQueue(Clock())
    for key in (A, A, B):
        queue.add(key)
    assert queue.depth() == 2 and queue.take(0) == A
    queue.add(A)
    assert [queue.take(0), queue.take(0)] == [B, None]
    queue.done(A)
    assert [queue.take(0), queue.take(0)] == [A, None]


def test_the_earliest_time_counts_and_a_rest_holds_it_back():
    queue = WorkQueue(clock := Clock())
    for delay in (9, 3, 5):
        queue.add(A, delay)
    assert queue.take(0) is None
    clock.now = 3
    assert queue.take(0) == A
    queue.done(A, rest=1)
    queue.add(A)
    assert queue.take(0) is None
    clock.now = 10
    assert queue.take(0) == A
    queue.done(A)
    assert queue.take(0) is None


def test_retries_back_off_until_one_succeeds():
    queue = WorkQueue(clock := Clock())

    def pause():
        start = clock.now
        queue.retry(A)
        while not queue.take(0):
            clock.now += 1 / 16
        queue.done(A)
        return clock.now - start

    pauses = [pause() for _ in range(12)]
    assert pauses == sorted(pauses) and pauses[0] < 1 and pauses[-1] == 15
    queue.forget(A)
    assert pause() == pauses[0]


def test_the_rate_limit_allows_a_burst_and_then_spaces_requests():
    limit = RateLimit(4)
    assert [limit.reserve(100) for _ in range(11)] == [0] * 9 + [0.25, 0.5]


def test_after_a_refusal_nothing_goes_and_then_fewer_at_a_time_until_it_is_long_past():
    now = 0.0
    gate = Throttle(lambda: now)

    def room():
        entered = 0
        while entered < 100 and gate.enter(deadline=now):
            entered += 1
        for _ in range(entered):
            gate.leave()
        return entered

    assert room() == 100
    assert all(gate.enter(now) for _ in range(16))
    for index in range(16):
        gate.leave(pause=2 if index < 10 else 0)
    assert room() == 0 and not gate.enter(deadline=1.9)
    now = 2
    assert room() == 8
    now = 7
    assert room() == 16
    now = 1e9
    assert room() == 100
