"""The dashboard finds jobs, explains them and changes them: the ones that were meant, once."""

import json
import threading
from urllib.parse import quote

import pytest
from browser import MARKUP, proxy_to
from cluster import start_nodes
from gyre import Permanent
from harness import wait_until
from python_support import client_of
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from working import listed, reach, submit_all, working

pytest_plugins = ["browser"]


def refuse(job):
    raise Permanent(job.payload.decode())


def fail(server, jobs):
    with working(server, slots=20, mail=refuse):
        return submit_all(server, [dict(job, kind="mail") for job in jobs], "--wait", status=1)


def rows(page):
    return page.texts("td:nth-child(2)")


def test_from_a_customers_name_to_the_cause_and_the_cure(gyre, postgres, page):
    def deliver(job):
        job.log(f"connecting for {job.group}")
        if job.payload == b"bounce":
            raise Permanent("no such mailbox")
        if not mended.is_set():
            raise ConnectionError(f"smtp-{job.payload.decode()} timed out after 30s")

    mended = threading.Event()
    first, second = start_nodes(gyre, postgres, 1, 1)
    once = dict(kind="mail", max_attempts=1)
    jobs = [dict(once, group="acme", payload=str(n)) for n in range(500)]
    others = [dict(once, group="acme", payload="bounce"), dict(once, group="zeta", payload="7")]
    with working(second, slots=20, mail=deliver):
        ids = submit_all(second, jobs + others, "--wait", status=1)
        page.open(first)
        page.shows("#health", "Ready")
        page.mouse().send_keys("/").perform()
        page.fill(search="acme")
        Select(page.field("status")).select_by_value("failed")
        Select(page.field("age")).select_by_value("10m")
        page.press("Search")
        page.shows(".meanings", "“acme” for a group")
        assert "group=acme" in page.driver.current_url
        assert "finished_since=10m" in page.driver.current_url
        page.press("Group the failures by cause")
        page.shows("tr", "500", "timed out after #", "no such mailbox")

        page.press(page.texts("td a code")[0])
        page.shows(".traceback", "in deliver", "raise ConnectionError(")
        page.shows(".log", "connecting for acme")
        page.driver.back()
        mended.set()
        page.press("Retry all…", row="timed out")
        page.press("Retry 500 jobs")
        wait_until(lambda: sorted(listed(first, "--status", "succeeded")) == sorted(ids[:500]))
    page.open(first, "jobs?group=acme&status=succeeded")
    wait_until(lambda: page.texts("td .badge") == ["succeeded"] * 50)
    assert sorted(listed(first, "--status", "failed")) == sorted(ids[500:])
    assert page.complaints() == []


def test_a_job_is_submitted_fails_is_retried_and_finishes(server, page):
    def scold(job):
        job.log(MARKUP)
        job.progress(1, 4, MARKUP)
        raise Permanent(f"<i>{job.key}</i>")

    def accept(job):
        job.set_state("<u>kept</u>")
        return b"at last"

    page.open(server, "submit")
    page.fill(kind="fickle", key=MARKUP, payload=f"<b>{MARKUP}</b>")
    page.press("Submit")
    page.shows("dl", "queued", "no worker serves", MARKUP, f"<b>{MARKUP}</b>")
    with working(server, fickle=scold):
        page.shows("dl", "failed", f"<i>{MARKUP}</i>", "1 of 4")
    page.shows(".log", MARKUP)
    assert not page.driver.find_elements(By.CSS_SELECTOR, "main :is(img, i)")
    page.open(server, "jobs?status=failed")
    page.shows("td", MARKUP)
    [job] = rows(page)
    with working(server, fickle=accept):
        page.press("Retry")
        page.shows("main", "No job matches")
        page.fill(search=Keys.CONTROL + "a")
        page.fill(search=f"{job}\n")
        page.shows("dl", "succeeded", "at last")
    page.press(MARKUP)
    page.shows("dl", "Version", MARKUP, "<u>kept</u>")
    assert page.driver.title == "Actors · gyre"
    page.open(server, f"actors?prefix={quote(MARKUP[:5])}")
    page.shows("td", "fickle", MARKUP)
    assert not page.driver.find_elements(By.CSS_SELECTOR, "main :is(img, u)")
    assert page.complaints() == []


def test_the_last_to_fail_comes_first_and_the_search_is_in_the_address(server, page):
    [slow] = submit_all(server, [dict(kind="slow", payload='took "long" a=b')])
    [quick] = fail(server, [dict(payload="no", metadata={"customer": "A & B"})])
    with working(server, slow=refuse):
        reach(server, slow, "failed")
    for search, found in [
        ("failed", [slow, quick]),
        ('customer="A & B"', [quick]),
        (r'error:"\"long\" a=b"', [slow]),
        ("slow", [slow]),
    ]:
        page.open(server, "jobs?kind=none")
        page.shows("main", "No job matches")
        page.fill(search=Keys.CONTROL + "a")
        page.fill(search=f"{search}\n")
        wait_until(lambda: rows(page) == found, search)
        page.driver.refresh()
        page.press("Search")
        wait_until(lambda: rows(page) == found, search)
    page.open(server, "jobs?since=yesterday")
    page.shows("p.bad", "since", "is not a time")


def test_a_list_goes_on_through_pages_that_are_empty(server, page):
    def hold_back(method, path, status, body):
        if not path.startswith("/v1/jobs?"):
            return status, body
        if "page_token" not in path:
            whole.append(body)
        answer = {"jobs": [], "next_page_token": "x" * (path.count("x") + 1)}
        return 200, whole[0] if "xxx" in path else json.dumps(answer).encode()

    whole = []
    job = server.submit("mail")
    with proxy_to(server) as proxy:
        proxy.meddle = hold_back
        page.open(proxy, "jobs?kind=mail")
        wait_until(lambda: page.text("#live h2"))
        assert rows(page) == [job]


def test_selected_jobs_are_changed_after_a_confirmation_with_their_count(server, page):
    jobs = fail(server, [dict(payload="no")] * 4)
    page.open(server, "jobs?status=failed")
    page.shows("td", *jobs)
    for job in jobs[:2]:
        page.driver.find_element(By.CSS_SELECTOR, f"[aria-label='Select {job}']").send_keys(" ")
    page.press("Retry 2 selected…")
    page.press("Back")
    page.press("Retry 2 selected…")
    page.press("Retry 2 jobs")
    page.shows(".toolbar", "Retried 2 jobs")
    assert sorted(listed(server, "--status", "queued")) == sorted(jobs[:2])


def test_a_change_to_all_leaves_the_jobs_that_came_after_the_count(server, page):
    seen = submit_all(server, [dict(kind="mail")] * 3)
    page.open(server, "jobs?kind=mail")
    page.press("Cancel all…")
    page.shows("dialog[open]", "Cancel 3 jobs?", "kind:mail")
    server.submit("mail")
    page.press("Cancel 3 jobs")
    page.shows(".toolbar", "Cancelled 3 jobs")
    assert listed(server, "--status", "cancelled") == sorted(seen)


@pytest.mark.parametrize("view", ["jobs", "job"])
def test_a_double_click_is_one_action(server, page, view):
    job = server.submit("mail")
    page.open(server, f"{view}?id={job}")
    page.mouse().move_to_element(page.control("Cancel")).click().perform()
    page.control("Retry")
    # The second click of a pair, now that the button has become another.
    box = page.driver.execute_script(
        "return arguments[0].getBoundingClientRect()", page.control("Retry")
    )
    second = dict(x=box["x"] + 5, y=box["y"] + 5, button="left", clickCount=2)
    for event in "mousePressed", "mouseReleased":
        page.driver.execute_cdp_cmd("Input.dispatchMouseEvent", dict(second, type=event))
    assert page.text("button[aria-disabled]") == ""
    assert server.job(job)["status"] == "cancelled"


def test_a_click_cancels_the_job_that_was_pointed_at_while_the_list_changes(server, page):
    jobs = submit_all(server, [dict(kind="mail", key="k")] * 5)
    page.open(server, "jobs?kind=mail&status=blocked")
    page.mouse().move_to_element(page.control("Cancel", row=jobs[2])).perform()
    later = submit_all(server, [dict(kind="mail", key="k")] * 3)
    server.run("cancel", jobs[4])
    page.shows("tbody.held .gone", jobs[4])
    assert rows(page) == jobs[:0:-1]
    page.mouse().click().perform()
    page.shows(".gone", jobs[2])
    assert listed(server, "--status", "cancelled") == [jobs[2], jobs[4]]
    page.mouse().move_to_element(page.field("search")).perform()
    wait_until(lambda: rows(page) == [*later[::-1], jobs[3], jobs[1]])


def test_the_kinds_hold_still_under_the_pointer_too(server, page):
    server.submit("mail")
    page.open(server, "kinds")
    page.mouse().move_to_element(page.control("mail")).perform()
    server.submit("aardvark")
    page.shows("tbody.held", "mail")
    page.mouse().click().perform()
    wait_until(lambda: page.driver.current_url.endswith("jobs?kind=mail"))


def test_the_keyboard_keeps_its_row_while_the_list_changes(server, page):
    job = server.submit("mail")
    page.open(server, "jobs")
    page.driver.execute_script("arguments[0].focus()", page.control("Cancel"))
    page.shows("td", *submit_all(server, [dict(kind="mail")] * 3))
    page.mouse().send_keys(Keys.ENTER).perform()
    assert wait_until(lambda: listed(server, "--status", "cancelled")) == [job]


def test_to_submit_again_after_no_answer_makes_one_job_and_says_so(server, page):
    with proxy_to(server) as proxy:
        page.open(proxy, "submit")
        page.fill(kind="mail", delay="1")
        page.press("Submit")
        page.shows("form .outcome", "not acknowledged", "delay")
        page.fill(delay="h")
        passing = proxy.meddle
        proxy.meddle = lambda method, _, *answer: (504, b"late") if method == "POST" else answer
        page.press("Submit")
        page.shows("form .outcome", "HTTP 504")
        proxy.meddle = passing
        page.press("Submit")
        page.shows(".warning", "no second one")
    assert len(listed(server)) == 1


def test_a_large_payload_is_previewed_once_and_can_be_downloaded(server, page, tmp_path):
    payload = bytes(range(256)) * 4096
    with client_of(server) as client:
        job = client.submit("mail", payload).id
    behaviour = dict(behavior="allow", downloadPath=str(tmp_path))
    page.driver.execute_cdp_cmd("Page.setDownloadBehavior", behaviour)
    with proxy_to(server) as proxy:
        page.open(proxy, f"job?id={job}")
        page.shows("dl", "the start of 1.0 MiB")
        wait_until(lambda: sum("/log" in path for path in proxy.asked) > 3)
        assert sum(path.partition("?")[0] == f"/v1/jobs/{job}" for path in proxy.asked) == 1
        assert len(page.text("main")) < 10_000
        page.press("Download the payload")
        saved = tmp_path / f"{job}.payload"
        wait_until(lambda: saved.exists() and saved.read_bytes() == payload)


def test_an_error_is_shown_beside_the_action_that_failed(server, page):
    last = submit_all(server, [dict(kind="mail", key="k")] * 50)[0]
    with proxy_to(server) as proxy:
        refusal = 503, b'{"error":"no kernel could take it"}'
        proxy.meddle = lambda method, _, *answer: refusal if method == "POST" else answer
        page.open(proxy, "jobs")
        page.press("Cancel", row=last)
        page.shows("tr:last-child .outcome.bad", "no kernel could take it")
        in_sight = """const box = document.querySelector(".outcome.bad").getBoundingClientRect();
            return scrollY > 0 && box.top >= 0 && box.bottom <= innerHeight"""
        assert page.driver.execute_script(in_sight)
