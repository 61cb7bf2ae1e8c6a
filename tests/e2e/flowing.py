"""For tests of flow control: ways to look at what is set, and at what holds a job."""

from harness import wait_until


def listing(server, family, **options):
    """What `gyre FAMILY list --json` prints."""
    return server.run(family, "list", "--json", **options).json_lines


def why(server, job_id, reason):
    """Waits until `gyre why` gives that reason, and returns its answer."""

    def given():
        answer = server.run("why", job_id, "--json").json
        return answer["reason"] == reason and answer

    return wait_until(given, f"the reason to be {reason}")


def named(answer):
    """What an answer of `gyre why` names, besides its reason."""
    return {name: answer[name] for name in answer.keys() - {"reason", "explanation", "job"}}


def unstarted(server, *job_ids):
    """Whether these have not begun, though every kernel has since run other jobs."""
    lines = b"".join(b'{"kind":"counter","key":"barrier%d"}\n' % key for key in range(16))
    server.run("submit", "--file", "-", "--wait", stdin=lines)
    jobs = {job["id"]: job for job in server.run("list", "--limit", 0, "--json").json_lines}
    return all((jobs[each]["status"], jobs[each]["attempt"]) == ("queued", 0) for each in job_ids)


def fail(job):
    raise RuntimeError("on purpose")
