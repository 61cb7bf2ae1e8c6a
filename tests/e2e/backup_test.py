"""Backups of a server whose kernels keep passing follow-ups to one another."""

from gyre import JobSpec, Worker
from harness import wait_until
from python_support import client_of, working
from raw_worker import call, open_channel

CHAINS = 32


def back_up(server, folder):
    with open_channel(server) as channel:
        call(channel, "Admin/Backup", folder=str(folder))


def chains_in(client):
    """For each chain, its jobs' hop numbers and statuses, by hop."""
    chains = [[] for _ in range(CHAINS)]
    for job in client.list(kind="hop"):
        chain, hop = map(int, job.key.split("/"))
        chains[chain].append((hop, job.status))
    return [sorted(chain) for chain in chains]


def check_copy(gyre, folder, hops_before):
    restored = gyre.serve("--kernels", 2, store=folder)
    with client_of(restored) as client:
        wait_until(
            lambda: all(chain[-1][1] != "succeeded" for chain in chains_in(client)),
            "the follow-ups that were on their way",
        )
        chains = chains_in(client)
    restored.stop()
    assert sum(map(len, chains)) >= hops_before
    for chain in chains:
        assert chain[:-1] == [(hop, "succeeded") for hop in range(len(chain) - 1)]
        assert chain[-1][0] == len(chain) - 1


def test_a_backup_under_load_neither_loses_nor_doubles_a_follow_up(gyre):
    server = gyre.serve("--kernels", 3)
    worker = Worker(server.address, concurrency=CHAINS)
    started = set()

    @worker.handler("hop")
    async def hop(job):
        started.add(job.id)
        chain, number = job.key.split("/")
        job.send("hop", key=f"{chain}/{int(number) + 1}")

    copies = {}
    with client_of(server) as client, working(worker):
        list(client.submit_many(JobSpec("hop", key=f"{chain}/0") for chain in range(CHAINS)))
        for turn in range(4):
            enough = len(started) + 200
            wait_until(lambda enough=enough: len(started) >= enough, "more hops")
            copies[gyre.folder / f"copy{turn}"] = len(started)
            back_up(server, gyre.folder / f"copy{turn}")
    server.stop()
    for folder, hops_before in copies.items():
        check_copy(gyre, folder, hops_before)
