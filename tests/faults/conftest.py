from tests.e2e.conftest import (  # noqa: F401
    client,
    gyre,
    postgres,
    running_postgres,
    running_server,
    server,
    shared_gyre,
    shared_server,
)
