"""`npm pack`, installed into an empty folder, runs the examples of its README and its manual."""

import json
import signal
from pathlib import Path

import pytest
import typescript
from harness import BINARY, wait_until


@pytest.fixture(scope="module")
def project(shared_gyre):
    """Starts programs in a folder that has the package and the examples."""
    folder = shared_gyre.folder / "project"
    spawn = typescript.install(shared_gyre, folder)
    readme = dict(typescript.EXAMPLE.findall((folder / "node_modules/gyre/README.md").read_text()))
    manual = dict(typescript.EXAMPLE.findall(Path("docs/typescript.md").read_text()))
    assert readme.keys() == {"worker.mjs", "submit.mjs"} and readme.items() <= manual.items()
    for name, text in {**manual, **readme}.items():
        (folder / name).write_text(text)
    return spawn


def test_the_readmes_example_and_its_idle_client_exits(project, server):
    worker = project("node", "worker.mjs", GYRE_SERVER=server.address)
    for visit in [1, 2]:
        said = project("node", "submit.mjs", GYRE_SERVER=server.address).finish().text
        assert said == f"Hello, Ada! This is visit {visit}.\n"
    version = json.loads((typescript.package() / "package.json").read_text())["version"]
    assert server.run("workers", "--json").json["version"].endswith(f" {version}")
    worker.signal(signal.SIGTERM)
    assert worker.finish().stderr == ""


def test_the_typed_examples_compile_and_their_test_passes(project):
    tsc = typescript.package() / "node_modules/typescript/bin/tsc"
    options = ["--strict", "--module", "nodenext", "--target", "es2022", "--skipLibCheck"]
    project("node", tsc, *options, "shop.test.mts").finish()
    ran = project("node", "--test-reporter=tap", "shop.test.mjs", GYRE_BINARY=BINARY).finish()
    assert "# pass 1" in ran.text


def test_the_check_before_a_deploy(project, shared_gyre, server):
    def write(name, step):
        (shared_gyre.folder / "project" / name).write_text(
            'import { Worker } from "gyre";\n'
            f'await new Worker().handle("w", (job) => job.receive("{step}")).run();\n'
        )

    def check(module, status):
        words = ["gyre-check", module, "--server", server.address]
        return project("npx", *words).finish(status)

    write("old.mjs", "a")
    write("new.mjs", "b")
    project("node", "old.mjs", GYRE_SERVER=server.address)
    job = server.submit("w", "")
    wait_until(lambda: server.job(job)["status"] == "waiting", "the job to wait")
    assert "1 checked, 0 would break" in check("old.mjs", 0).stderr
    assert check("new.mjs", 1).text.startswith(f"{job}  w  mismatch")
    check("absent.mjs", 2)
