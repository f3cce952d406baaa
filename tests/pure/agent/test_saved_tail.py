"""What the launcher's last container repeats of the log, after a restart in place that did not come."""

from mpibootstrap.agent.output.saved_tail import SavedTail

LINES = [b"%0999d\n" % number for number in range(3000)]


def saved(folder, lines):
    for line in lines:
        SavedTail(f"{folder}/tail").add(line)
    return SavedTail(f"{folder}/tail").take().splitlines(keepends=True)


def test_a_long_log_keeps_its_end_and_says_where_the_rest_is_missing(tmp_path):
    notice, *kept = saved(tmp_path, LINES + LINES)
    assert notice.startswith(b"mpibootstrap: missing here")
    assert kept == LINES[-len(kept) :] and len(b"".join(kept)) >= 1 << 20
    assert saved(tmp_path, LINES[:1500]) == LINES[:1500]
