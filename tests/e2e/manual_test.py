"""The tutorial and the recipes, as they are written."""

import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from cluster import start_nodes
from manual import blocks_of, follow, shell_for


def recipe(name):
    return Path(f"docs/recipes/{name}.md").read_text()


def test_the_readmes_workflow(server):
    [program] = [text for _, of, text in blocks_of(Path("README.md").read_text()) if of == "python"]
    server.gyre.spawn("-c", program, program=sys.executable, env={"GYRE_SERVER": server.address})
    job = server.submit("order", "samovar")
    server.run("signal", job, "address", "Tallinn")
    assert server.run("wait", job).text.endswith("paid for the samovar, sent to Tallinn\n")


def test_the_tutorial(server):
    follow(Path("docs/tutorial.md").read_text(), server)


@pytest.mark.parametrize("name", ["saga", "approval", "fan-out", "changing"])
def test_a_recipe(server, name):
    follow(recipe(name), server)


def test_a_saga_that_is_cancelled_while_undoing_undoes_the_rest(server):
    [(name, _, program)] = [block for block in blocks_of(recipe("saga")) if block[0]]
    (server.gyre.folder / name).write_text(program)
    cancelling = """
import gyre, trip
def release(reference, what, release=trip.release):
    if what == "hotel":
        with gyre.Client() as client:
            client.cancel(reference.partition("/")[0])
    return release(reference, what)
trip.release = release
trip.worker.run()
"""
    env = {"GYRE_SERVER": server.address}
    server.gyre.spawn("-c", cancelling, program=sys.executable, env=env)
    job = server.submit("trip", "Venice")
    server.run("wait", job, status=1)
    history = server.run("history", job).text
    assert re.findall(r"\tcancel\t|released the \w+", history) == [
        "released the hotel",
        "\tcancel\t",
        "released the flight",
    ]


def test_testing_a_workflow(server):
    [(name, _, program)] = [block for block in blocks_of(recipe("approval")) if block[0]]
    (server.gyre.folder / name).write_text(program)
    follow(recipe("testing"), server)


def test_webhooks_ride_out_a_429_and_a_500(server):
    statuses, heard = [429, 500], []

    class Customer(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            with lock:
                status = statuses.pop(0) if statuses else 200
                heard.append((self.headers["Webhook-Id"], body))
            self.send_response(status)
            self.send_header("Retry-After", "1")
            self.end_headers()

    lock = threading.Lock()
    with ThreadingHTTPServer(("127.0.0.1", 0), Customer) as api:
        threading.Thread(target=api.serve_forever, args=[0.05], daemon=True).start()
        follow(recipe("webhooks"), server, URL=f"http://127.0.0.1:{api.server_port}/", no_proxy="*")
        api.shutdown()
    assert (len(heard), len(set(heard))) == (7, 5)
    assert sum(job["attempt"] for job in server.run("list", "--json").json_lines) == 6


def test_enqueueing_in_a_transaction(gyre, postgres):
    [node] = start_nodes(gyre, postgres, 1)
    follow(recipe("transaction"), node, DATABASE_URL=postgres.url)


def test_from_one_machine_to_a_cluster(gyre, postgres):
    alone, moving, together = re.split(
        r"Stop it with Ctrl-C|Then start a server", recipe("cluster")
    )
    server = gyre.new_server(store=gyre.folder / "gyre-data").start()
    with shell_for(server, DATABASE_URL=postgres.url) as shell:
        shell.follow(alone)
        server.stop()
        shell.follow(moving)
        shell.type(f"GYRE_SERVER={start_nodes(gyre, postgres, 1, 1)[1].address}")
        shell.follow(together)


def test_every_recipe_is_listed_and_tried():
    names = {page.stem for page in Path("docs/recipes").iterdir()} - {"README"}
    assert set(re.findall(r"\(([\w-]+)\.md\)", recipe("README"))) == names
    assert all(f'"{name}"' in Path(__file__).read_text() for name in names)
