"""A few jobs that kill their worker, among many that do not."""

from dying import finished, keep_a_worker
from gyre import JobSpec
from python_support import client_of


def test_among_1000_healthy_jobs_exactly_the_5_killers_fail(gyre):
    server = gyre.serve("--kernels", 2, "--worker-timeout", "1s")
    payloads = ["killer" if n % 201 == 100 else "healthy" for n in range(1005)]
    with client_of(server) as client:
        jobs = list(client.submit_many(JobSpec("mixed", each, max_attempts=1) for each in payloads))
        for _ in range(2):
            keep_a_worker(
                server, "mixed", 'die() if job.payload == b"killer" else time.sleep(0.05)'
            )
        killers = [job for job, payload in zip(jobs, payloads) if payload == "killer"]
        assert all("to blame 3 times" in job.error for job in finished(client, killers))
        failed = [job.id for job in finished(client, jobs) if job.status != "succeeded"]
    assert failed == [job.id for job in killers] and len(failed) == 5
