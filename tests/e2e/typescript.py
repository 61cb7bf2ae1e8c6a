"""Runs the TypeScript package's programs, on the Node.js that NODE names or else on the PATH's."""

import functools
import os
import shutil
import subprocess
from pathlib import Path


def environment():
    """Puts that Node.js, and its npm, first on the PATH."""
    node = os.environ.get("NODE") or shutil.which("node")
    assert node and os.path.exists(node), "Node.js is missing: tools/test installs it"
    return {"PATH": f"{os.path.dirname(node)}:{os.environ['PATH']}"}


@functools.cache
def package():
    """A copy of clients/typescript, compiled."""
    folder = Path(os.environ["TEST_TMPDIR"]) / "typescript"
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-xf", "clients/typescript/compiled.tar", "-C", folder], check=True)
    return folder / "clients/typescript"


def spawn(gyre, program, *args, env=None, **options):
    """Starts `node`, `npm` or `npx`."""
    return gyre.spawn(*args, program=program, env={**environment(), **(env or {})}, **options)


def start(server, name, *args, env=None):
    """Starts test/programs/NAME.ts, for that server."""
    env = {"GYRE_SERVER": server.address, **(env or {})}
    return spawn(server.gyre, "node", package() / f"build/programs/{name}.js", *args, env=env)
