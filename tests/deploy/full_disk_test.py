"""A store on a file system that really fills up."""

from harness import wait_until
from machine import new_folder, sh


def says_full(text):
    """In SQLite's words or in the system's, by which file was the first to find no room."""
    return "disk is full" in text or "No space left on device" in text


def test_a_full_disk_loses_nothing_and_work_goes_on_when_there_is_room(isolated, gyre):
    disk = new_folder()
    sh("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk)
    server = gyre.serve("--kernels", 2, store=disk / "store")
    acknowledged = {}
    while True:
        payload = f"{len(acknowledged)}-".encode() * 100_000
        submitter = server.spawn("submit", "waiting", "-", stdin=payload)
        wait_until(lambda: not submitter.running or says_full(server.log))
        submitter.kill()
        if not (job := submitter.finish(None).text.strip()):
            break
        acknowledged[job] = payload.decode()
    assert acknowledged and says_full(server.log)
    assert server.get("/healthz")[0] == 200
    wait_until(lambda: says_full(server.run("status", status=None).text))

    sh("mount", "-o", "remount,size=200m", disk)
    wait_until(lambda: server.run("submit", "echo", "--wait", status=None).status == 0)
    assert {job: server.job(job)["payload"] for job in acknowledged} == acknowledged
