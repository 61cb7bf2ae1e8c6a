"""A short soak on each store, and one that shows what it is worth."""

from contextlib import ExitStack

import pytest
from checker import Violation
from faults import FAULTS, pause_the_supervisor
from soak import Soak

from tests.deploy.conftest import bridge, isolated  # noqa: F401

pytestmark = pytest.mark.usefixtures("bridge")


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_each_fault_leaves_the_guarantees_standing(tmp_path, store):
    shared = store == "postgresql"
    with ExitStack() as stack:
        soak = Soak(stack, tmp_path, shared)
        soak.start_other_clients()
        for sort in list(FAULTS)[: None if shared else 3]:
            for fault in FAULTS[sort]:
                soak.faults.begin(sort, fault)
                soak.check_for(1)
        soak.finish()
    judged = {name.removeprefix("on_") for name in dir(soak.checker) if name.startswith("on_")}
    assert judged - set(soak.checker.lines) == ({"error"} if shared else {"error", "booking"})


def test_a_server_without_its_fence_is_caught(tmp_path):
    with ExitStack() as stack:
        soak = Soak(stack, tmp_path, shared=True, binary="tests/outside/unfenced")
        soak.start_other_clients()
        with pytest.raises(Violation, match="guarantee|rolled back|doubled|NotFound") as caught:
            for _ in range(30):
                soak.faults.begin("cluster node", pause_the_supervisor)
                soak.check_for(8)
        print(caught.value)
