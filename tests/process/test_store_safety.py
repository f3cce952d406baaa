"""Work that a transfer must neither lose nor overwrite, with a real store."""

import pytest

from tests.support.stores import Store, contents


@pytest.fixture
def store(tmp_path):
    made = Store(tmp_path)
    yield made
    made.close()


@pytest.mark.parametrize("member", [0, 1])
def test_a_pull_leaves_the_nodes_own_open_file_in_place(store, member):
    store.upload()
    folder, node = store.node(member)
    with open(folder / "log", "w") as log:
        print("before", file=log, flush=True)
        node.save()
        node.pull()
        print("after", file=log)
    node.save(final=True)
    store.fetch()
    assert contents(store.user) == {"log": "before\nafter\n"}
