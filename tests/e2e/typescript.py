"""Runs the TypeScript package's programs, on the Node.js that NODE names or else on the PATH's."""

import functools
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

# A file that a page says to save, and its text.
EXAMPLE = re.compile(r"`([\w.]+\.m[jt]s)`:\n\n```[jt]s\n(.*?)```", re.DOTALL)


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


def archives_of_libraries(folder):
    """Stand in for the registry: those that the package needs when it runs."""
    source = package()
    archives = {}
    for path, facts in json.loads((source / "package-lock.json").read_text())["packages"].items():
        if path and not facts.get("dev"):
            archive = folder / f"library{len(archives)}.tgz"
            with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
                tar.add(source / path, "package")
            archives[path.removeprefix("node_modules/")] = f"file:{archive}"
    return archives


def install(gyre, folder):
    """Packs the package, and installs it in a new folder. Returns what starts programs there."""
    scratch = gyre.folder
    folder.mkdir()

    def in_folder(*words, cwd=folder, **env):
        npm = {"npm_config_cache": str(scratch / "cache"), "npm_config_offline": "true"}
        env = {"HOME": str(scratch), "npm_config_update_notifier": "false", **npm, **env}
        return spawn(gyre, *words, cwd=cwd, env=env)

    # Bazel has already run the script that `npm pack` would.
    pack = ["pack", "--ignore-scripts", "--pack-destination", scratch]
    in_folder("npm", *pack, cwd=package()).finish()
    (folder / "package.json").write_text(
        json.dumps({"dependencies": archives_of_libraries(scratch)})
    )
    (archive,) = scratch.glob("gyre-*.tgz")
    in_folder("npm", "install", "--ignore-scripts", "--no-audit", archive).finish()
    return in_folder
