"""What each format's first release stored opens, whole, in this one."""

import pytest
from old_store_contents import FORMATS, assert_whole, restore_postgres, unpack_sqlite

each_format = pytest.mark.parametrize("stores", FORMATS, ids=lambda path: path.name)


def test_there_is_a_store_to_open():
    assert FORMATS


@each_format
def test_sqlite(gyre, stores):
    assert_whole(gyre.serve("--kernels", 3, store=unpack_sqlite(stores, gyre.folder)), stores)


@each_format
def test_postgres(gyre, postgres, stores):
    assert_whole(gyre.serve("--kernels", 3, store=restore_postgres(stores, postgres)), stores)
