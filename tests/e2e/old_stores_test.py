"""What each format's first release stored opens, whole, in this one."""

import old_workflow_stores
import pytest
from old_store_contents import FORMATS, assert_whole, restore_postgres, unpack_sqlite

each_format = pytest.mark.parametrize("stores", FORMATS, ids=lambda path: path.name)
each_with_workflows = pytest.mark.parametrize(
    "stores", old_workflow_stores.FOLDERS, ids=lambda path: path.parent.name
)


def test_there_are_stores_to_open():
    assert len(FORMATS) == 1 + len(old_workflow_stores.FOLDERS) >= 2


@each_format
def test_sqlite(gyre, stores):
    assert_whole(gyre.serve("--kernels", 3, store=unpack_sqlite(stores, gyre.folder)), stores)


@each_format
def test_postgres(gyre, postgres, stores):
    assert_whole(gyre.serve("--kernels", 3, store=restore_postgres(stores, postgres)), stores)


@each_with_workflows
def test_workflows_in_sqlite(gyre, stores):
    server = old_workflow_stores.serve(gyre, 3, store=unpack_sqlite(stores, gyre.folder))
    old_workflow_stores.assert_whole(server, stores)


@each_with_workflows
def test_workflows_in_postgres(gyre, postgres, stores):
    server = old_workflow_stores.serve(gyre, 3, store=restore_postgres(stores, postgres))
    old_workflow_stores.assert_whole(server, stores)
