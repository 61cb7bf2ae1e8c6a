"""The dashboard's views of loops, workers and nodes, and what it says when they are unwell."""

import re
import signal

from browser import MARKUP, proxy_to
from cluster import start_nodes
from harness import wait_until
from node import frozen, kernel_pids, kill_kernel
from puppet import waiting_job
from raw_worker import RawWorker
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from working import submit_all

pytest_plugins = ["browser"]

VIEWS = "jobs errors kinds actors schedules flow workers stalls nodes submit".split()


def test_a_stall_shows_with_its_stack_while_it_goes_on(gyre, page):
    server = gyre.serve("--kernels", 2, "--enable", "spin", "--kill-after", "1h", "--drain", "0")
    page.open(server)
    page.shows("#health", "Ready")
    job = server.submit("spin", "forever", "--key", MARKUP, "--delay", "200ms")
    page.shows(".stall.blocked", "has been blocked", MARKUP, job, "builtins.cc:")
    page.shows(".kernel.blocked", MARKUP)
    assert len(page.driver.find_elements(By.CSS_SELECTOR, ".kernel.blocked")) == 1
    page.press("Show")
    page.shows(".stall.blocked li", "HandleSpin")
    assert page.complaints() == []
    server.kill()


def test_a_stall_that_has_ended_keeps_its_length_and_a_link(gyre, page):
    server = gyre.serve("--kernels", 1, "--enable", "spin", "--kill-after", "1h")
    server.result("spin", "11s")
    page.open(server)
    page.shows(".recent", "Kernel 0 was blocked for 1")
    seconds = max(stall["seconds"] for stall in server.run("stalls", "--json").json_lines)
    page.shows(".chart:first-child b", " ms")
    label = page.driver.find_element(By.CSS_SELECTOR, ".chart svg").get_attribute("aria-label")
    assert abs(float(re.search(r"at most ([\d.]+) s", label)[1]) - seconds) < 2
    page.press("See why")
    page.shows(".stall li", "HandleSpin")


def test_a_workers_stall_shows_and_is_not_taken_for_its_kernels(gyre, page):
    server = gyre.serve("--kernels", 1)
    page.open(server)
    with RawWorker(server, "resize", name=MARKUP) as worker:
        stack = ["read at node:fs:1", f"{MARKUP} at /app/images.js:12"]
        worker.send(stalls=[dict(number=1, ongoing=True, kind="resize", key="cat", stack=stack)])
        page.shows(".stall.blocked", f"Worker {MARKUP} has been blocked", "resize", stack[1])
        assert "resize" not in page.text(".kernel")
        page.press("Show")
        page.shows(".stall.blocked li", *stack)
    page.shows(".stall", f"Worker {MARKUP} was blocked")
    assert page.complaints() == []


def test_every_node_its_workers_and_their_stalls_are_shown(gyre, postgres, page):
    first, second = start_nodes(gyre, postgres, 1, 1)
    submit_all(first, [dict(kind="mail", key=str(n)) for n in range(77)])
    page.open(first, "kinds")
    page.shows("a[href*='status=queued']", "77")
    page.open(first, "nodes")
    page.shows("h2", f"Kernels of {second.address}")
    page.shows("td", str(kernel_pids(second)[0]))
    with RawWorker(second, "resize", 3, name=MARKUP, host="box-7") as worker:
        worker.send(stalls=[dict(number=1, ongoing=True, stack=["crop at images.js:12"])])
        page.open(first, "workers")
        page.shows("tr", MARKUP, "box-7", "0 of 3")
        page.press("blocked now")
        page.shows(".stall", second.address, "images.js:12")
    assert page.complaints() == []


def test_backlogs_are_unknown_while_the_database_is_away(gyre, postgres, page):
    [node] = start_nodes(gyre, postgres, 1)
    node.submit("mail")
    page.open(node, "kinds")
    page.shows("a[href*='status=queued']", "1")
    postgres.stop()
    page.shows("#trouble", "the database is away")
    page.shows(".warning", "unknown")
    assert set(page.texts("td.number")) <= {"unknown"}
    assert "No kind has" not in page.text("main")
    postgres.start()
    page.shows("a[href*='status=queued']", "1")


def test_backlogs_are_unknown_while_the_node_drains(gyre, page):
    server = gyre.serve("--kernels", 1, "--drain", "1h")
    server.submit("sleep", "1h")
    server.submit("mail")
    page.open(server, "kinds")
    page.shows("a[href*='status=running']", "1")
    server.process.signal(signal.SIGTERM)
    page.shows("#trouble", "shutting down")
    page.shows(".warning", "unknown")
    assert set(page.texts("td.number")) == {"unknown"}
    server.kill()


def test_a_proxys_error_is_not_taken_for_health(server, page):
    with proxy_to(server) as proxy:
        page.open(proxy)
        for answer, words in [
            ((502, b'{"message":"x"}'), "HTTP 502"),
            ((200, b"{}"), "not gyre's"),
        ]:
            page.shows("#health", "Ready")
            passing, proxy.meddle = proxy.meddle, lambda *_: answer
            page.shows("#trouble", words)
            assert page.text("#health") == "Disconnected"
            proxy.meddle = passing


def test_a_kernel_that_has_just_died_is_not_taken_for_health(server, page):
    wait_until(lambda: '"time"' in server.get("/dashboard/history?0")[1])
    kill_kernel(server, 0)
    wait_until(lambda: server.status()["kernels"][0]["status"] == "serving")
    page.open(server, "nodes")
    page.shows("#health", "A kernel has died")
    page.shows("td", "SIGKILL")


def test_the_kinds_are_labelled_by_what_they_measure(server, page):
    server.submit("mail")
    page.open(server)
    page.shows("h2", "Kinds with the longest backlogs")
    page.shows("th", "Longest in the queue", "Finished a second")


def test_every_view_fits_a_phone_and_the_past_is_there_at_once(server, page):
    server.run("schedule", "add", "tick", "@yearly", "echo", MARKUP)
    server.run("limit", "set", "few", "--kind", "order", "--concurrency", 9)
    server.result("counter", "1", "--key", "k" * 500)
    server.result("counter", "x" * 500, "--key", "k" * 500, status=1)
    job = waiting_job(server, "order", signal="s" * 200)
    wait_until(lambda: server.get("/dashboard/history?0")[1].count('"time"') >= 3)
    page.driver.set_window_size(360, 700)
    overflowing = """return [document.documentElement, ...document.querySelectorAll(".table")]
        .filter((each) => each.scrollWidth > each.clientWidth).length"""
    for view in [f"job?id={job}", *VIEWS, ""]:
        page.open(server, view)
        title = f"{view.partition('?')[0] or 'overview'} · gyre"
        wait_until(lambda: page.driver.title.lower().endswith(title) and page.text("#live h2"))
        assert page.driver.execute_script(overflowing) == 0, view
    line = page.driver.find_element(By.CSS_SELECTOR, ".line").get_attribute("d")
    assert line.count("L") + line.count("M") >= 3
    assert page.complaints() == []


def test_it_says_when_it_has_lost_the_server_and_recovers(server, page):
    page.open(server, "nodes")
    page.shows("td", *map(str, kernel_pids(server)))
    with frozen(server, kernels=False):
        page.shows("#trouble", "Disconnected", "What you see is from")
    page.shows("#health", "Ready")
    assert page.text("#trouble") == ""


def test_it_asks_for_the_token_and_takes_another(gyre, page):
    (gyre.folder / "tokens").write_text("right\n")
    (gyre.folder / "admins").write_text("mighty\n")
    page.open(
        gyre.serve("--kernels", 1, "--token-file", "tokens", "--admin-token-file", "admins"), "flow"
    )
    page.shows("dialog[open]", "needs a token")
    page.fill(token="wrong\n")
    page.shows("dialog[open]", "That token was refused")
    page.fill(token="right\n")
    page.press("Pause some jobs")
    page.fill(kind="mail\n")
    page.shows(".outcome.bad", "needs an admin token")
    page.driver.find_element(By.ID, "token").send_keys(Keys.ENTER)
    page.fill(token="mighty\n")
    page.press("Pause")
    page.shows("td", "mail", "Resume")
