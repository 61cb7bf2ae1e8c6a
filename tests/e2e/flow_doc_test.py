"""The commands and the program in docs/flow-control.md, as they are written."""

import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from harness import BINARY

PAGE = Path("docs/flow-control.md").read_text()
JOB_ID = re.compile(r"\b[0-9a-f]{16}\b")
TIME = re.compile(r"\b\d{4}-\S+Z\b")


def blocks(language, text):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


SECTIONS = {
    section.partition("\n")[0]: "".join(blocks("console", section))
    for section in PAGE.split("\n## ")
    if blocks("console", section)
}


def comparable(output):
    """Its lines without their times, and with ids numbered so that equal ones stay equal."""
    ids = list(dict.fromkeys(JOB_ID.findall(output)))
    output = JOB_ID.sub(lambda found: f"ID{ids.index(found[0])}", TIME.sub("TIME", output))
    return [line.rstrip() for line in output.splitlines()]


def follow(server, transcript, **env):
    """Runs its commands in one shell, and checks that they print its other lines."""
    folder = server.gyre.folder
    (folder / "bin").mkdir()
    (folder / "bin/gyre").symlink_to(BINARY)
    (folder / "bin/python3").symlink_to(sys.executable)
    env.update(GYRE_SERVER=server.address, PATH=f"{folder}/bin:{server.gyre.env['PATH']}")
    lines = transcript.splitlines(keepends=True)
    script = "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
    script += "".join(line[2:] for line in lines if line.startswith("$ "))
    printed = server.gyre.run("-ec", script, program="bash", env=env).text
    shown = "".join(line for line in lines if not line.startswith("$ "))
    assert comparable(printed) == comparable(shown)


@pytest.mark.parametrize("title", [title for title in SECTIONS if "$URL" not in SECTIONS[title]])
def test_the_commands_print_what_is_shown(server, title):
    follow(server, SECTIONS[title])


def test_a_429_costs_the_job_no_attempt(server):
    statuses = [429, 200]

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.send_header("Retry-After", "1")
            self.end_headers()

    [program] = blocks("python", PAGE)
    (server.gyre.folder / "sync.py").write_text(program)
    [transcript] = [transcript for transcript in SECTIONS.values() if "$URL" in transcript]
    with HTTPServer(("127.0.0.1", 0), Api) as api:
        threading.Thread(target=api.serve_forever, args=[0.05], daemon=True).start()
        follow(server, transcript, URL=f"http://127.0.0.1:{api.server_port}/", no_proxy="*")
        api.shutdown()
    [job] = server.run("list", "--json").json_lines
    assert (job["status"], job["attempt"], statuses) == ("succeeded", 1, [])
