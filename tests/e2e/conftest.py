import shutil
import socket

import pytest

pytest.register_assert_rewrite("cluster", "compact", "counters", "harness", "node", "web")

from harness import Gyre  # noqa: E402
from postgres import Postgres  # noqa: E402


def gyre_in(folder):
    gyre = Gyre(folder)
    yield gyre
    gyre.close()
    shutil.rmtree(folder)


@pytest.fixture
def gyre(tmp_path_factory):
    """Runs commands and servers, and cleans up after them."""
    yield from gyre_in(tmp_path_factory.mktemp("gyre"))


@pytest.fixture
def server(gyre):
    """A server for this test alone. It has two kernels, so that some requests are forwarded."""
    return gyre.serve("--kernels", 2)


@pytest.fixture(scope="module")
def shared_gyre(tmp_path_factory):
    yield from gyre_in(tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="module")
def running_server(shared_gyre):
    # Some tests leave a long job running.
    return shared_gyre.serve("--kernels", 2, "--drain", "1s")


@pytest.fixture
def shared_server(running_server):
    """One server for a file's tests, which must use keys of their own and leave it running."""
    already_logged = len(running_server.log)
    yield running_server
    print(running_server.log[already_logged:])


@pytest.fixture
def client(shared_server):
    """The Python package's client of the shared server."""
    # Not at the top: some tests lack the package, and one has the released one in its place.
    from python_support import client_of

    with client_of(shared_server) as client:
        yield client


@pytest.fixture
def nowhere():
    """An address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield "127.0.0.1:%d" % unheard.getsockname()[1]


@pytest.fixture(scope="module")
def running_postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def postgres(running_postgres):
    """With an empty database."""
    if running_postgres.process is None:
        running_postgres.start()
    running_postgres.new_database()
    return running_postgres
