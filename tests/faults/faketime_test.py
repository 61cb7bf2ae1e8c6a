"""The server and the commands run under Debian's faketime, and see its clock."""

import os
import signal
from datetime import datetime, timedelta, timezone

import pytest
from harness import wait_until
from node import children


@pytest.mark.parametrize("days", [400, -400])
@pytest.mark.parametrize("options", [[], ["--exclude-monotonic"]], ids=["all clocks", "wall clock"])
def test_a_server_runs_jobs_by_the_faked_clock(gyre, days, options):
    faketime = ["faketime", "-m", *options, "-f", f"{days:+}d"]
    server = gyre.new_server("--kernels", 1, prefix=faketime).launch()
    try:
        wait_until(lambda: "libfaketime" in server.log or server.output.read_text())
        assert "libfaketime" not in server.log
        # The delay needs the loop's timers to agree with the clock.
        words = ["submit", "echo", "--delay", "100ms", "--wait", "--json"]
        job = server.serving().run(*words, prefix=faketime).json
        ahead = datetime.fromisoformat(job["created"]) - datetime.now(timezone.utc)
        assert abs(ahead - timedelta(days)) < timedelta(1)
    finally:
        # faketime passes no signal on, and cleans up only if its child ends first.
        for child in children(server.pid):
            os.kill(child, signal.SIGKILL)
        server.process.finish(None)
