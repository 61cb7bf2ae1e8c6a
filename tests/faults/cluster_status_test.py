"""Status, stalls and workers are the whole cluster's, and what is not known is not shown as 0."""

import socket

from cluster import start_nodes
from harness import wait_until
from node import frozen
from raw_worker import RawWorker
from web import Api
from working import submit_all, working


def mail_in(kinds):
    return next((kind for kind in kinds if kind["kind"] == "mail"), {})


def whole(node):
    return mail_in(node.status()["cluster"]["kinds"])


def test_any_node_shows_the_jobs_workers_and_stalls_of_all(gyre, postgres):
    first, second = nodes = start_nodes(gyre, postgres, 1, 2)
    submit_all(first, [dict(kind="mail", key=str(n)) for n in range(300)])
    for node in nodes:
        status = Api(node).get("/v1/status")
        assert mail_in(status["cluster"]["kinds"])["queued"] == 300
        shares = [mail_in(each["status"]["kinds"])["queued"] for each in status["nodes"]]
        assert sum(shares) == 300 and mail_in(status["kinds"])["queued"] in shares
        assert ["mail", "0", "0", "300"] in [
            x.split()[:4] for x in node.run("status").text.split("\n")
        ]

    hello = dict(name="r\x1b[2J", host="box", version="raw 1")
    with RawWorker(second, "mail", 7, **hello) as raw, working(first, 2, idle=print):
        stall = dict(number=1, ongoing=True, stack=["f at a.js:1"])
        raw.send(lag=dict(seconds=1), stalls=[stall])

        def both():
            workers = first.run("workers", "--json").json_lines
            return len(workers) == 2 and workers[1]["running"] == 7 and workers

        python, other = wait_until(both)
        assert (python["host"], python["lag_seconds"]) == (socket.gethostname(), None)
        assert (python["kinds"], python["version"].split()[0]) == (["idle"], "python")
        wanted = dict(hello, kinds=["mail"], slots=7, lag_seconds=1, node=second.address)
        assert wanted.items() <= other.items()
        assert "r\\x1b[2J" in first.run("workers").text
        [seen] = wait_until(
            lambda: Api(first).get("/v1/stalls", cluster="true", more="ignored")["stalls"]
        )
        assert (seen["node"], seen["line"]) == (second.address, "f at a.js:1")
        assert f"node {second.address}" in first.run("stalls", "--cluster").text
        assert hello["name"] not in [s["worker"] for s in first.run("stalls", "--json").json_lines]
    wait_until(lambda: first.run("workers").text == "No worker is connected.\n")


def test_a_node_that_does_not_answer_is_unknown(gyre, postgres):
    first, second = start_nodes(gyre, postgres, 1, 1)
    submit_all(first, [dict(kind="mail", key=str(n)) for n in range(100)])
    with frozen(second, kernels=False):
        status = Api(first).get("/v1/status")
        # Unless this machine is so slow that the node has been replaced already.
        if len(status["nodes"]) == 2:
            assert [each["status"] for each in status["nodes"] if not each["self"]] == [None]
            assert status["cluster"]["incomplete"]
        assert mail_in(status["cluster"]["kinds"])["queued"] in (None, 100)
        wait_until(lambda: whole(first)["queued"] == 100, "the other node to take over")


def test_without_the_database_the_figures_are_unknown(gyre, postgres):
    [node] = start_nodes(gyre, postgres, 1)
    node.submit("mail")
    postgres.stop()
    wait_until(lambda: not Api(node).get("/v1/status")["ready"])
    assert node.status()["cluster"]["incomplete"] and whole(node).get("queued") is None
    assert "numbers of jobs are unknown" in node.run("status").text
    listing = node.run("workers")
    assert (listing.text, "there may be more" in listing.stderr) == ("", True)
    postgres.start()
    wait_until(lambda: mail_in(Api(node).get("/v1/status")["cluster"]["kinds"]).get("queued") == 1)


def test_a_blocked_kernel_leaves_the_workers_incomplete_and_the_status_whole(gyre):
    server = gyre.serve("--kernels", 1, "--enable", "spin", "--kill-after", "1h", "--drain", "0")
    server.submit("mail")
    server.submit("spin", "forever", "--delay", "200ms")
    wait_until(lambda: server.status()["kernels"][0]["status"] == "blocked")
    assert Api(server).get("/v1/workers") == {"workers": [], "incomplete": True}
    assert whole(server)["queued"] == 1
    server.kill()
