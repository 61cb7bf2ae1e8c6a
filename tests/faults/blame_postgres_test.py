"""On PostgreSQL too, a job that kills its whole node is found."""

from dying import queue_up, restart_until_failed


def test_a_job_that_kills_its_node_fails(gyre, postgres):
    (killer,), server = queue_up(gyre, postgres.url, [["kill-group"]])
    restart_until_failed(server, killer, most=8)
    assert "to blame 3 times" in server.job(killer)["error"]
