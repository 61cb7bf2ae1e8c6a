"""What tools/package builds, used where there is no checkout."""

import os
import re
import shlex
import shutil
from pathlib import Path
from string import Template

import pytest
import typescript
from harness import wait_until
from machine import Machine, new_folder, package, sh, stop, wait_for_server
from manual import Shell

pytestmark = pytest.mark.usefixtures("isolated")

NOBODY = "65534:65534"


@pytest.fixture
def debian(gyre):
    """A view of this machine, in which the package is installed."""
    machine = Machine(gyre, "/")
    shutil.copy(package(".deb"), machine.path("/gyre.deb"))
    machine.run("dpkg", "--install", "/gyre.deb")
    return machine


def spawn_from_unit(machine, key, *flags):
    """Starts one of the unit's commands as systemd would, less its sandbox."""
    text = machine.path("/lib/systemd/system/gyre.service").read_text()
    unit = dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))
    user = ":".join(machine.run("id", flag, unit["User"]).text.strip() for flag in ["-u", "-g"])
    assert not user.startswith("0:")
    for name, parent in ("StateDirectory", "/var/lib"), ("RuntimeDirectory", "/run"):
        folder = f"{parent}/{unit[name]}"
        machine.run("install", "-d", "-o", unit["User"], "-m", unit[f"{name}Mode"], folder)
    env = dict([unit["Environment"].split("=", 1)])
    words = shlex.split(Template(unit[key]).substitute(env))
    return machine.spawn(*words, *flags, user=user, env=env)


def start_service(machine, *flags):
    server = spawn_from_unit(machine, "ExecStart", *flags)
    wait_for_server(server)
    return server


def submit(machine, *words):
    return machine.run("gyre", "submit", "--wait", *words, user=NOBODY).text


def test_the_service_runs_a_job_and_its_store_outlives_a_purge(debian):
    server = start_service(debian)
    assert submit(debian, "counter", 5, "--key", "k") == "5"
    debian.run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", "gyre.service")
    assert not list(debian.path("/etc/systemd").rglob("gyre.service")), "it was enabled"
    stop(server)

    debian.run("dpkg", "--purge", "gyre")
    for path in "/usr/bin/gyre", "/usr/include/gyre", "/etc/gyre":
        assert not debian.path(path).exists()
    debian.run("dpkg", "--install", "/gyre.deb")
    start_service(debian)
    assert submit(debian, "counter", 2, "--key", "k") == "7"


def test_a_newcomer_follows_the_installed_manual(debian, gyre):
    home, manual = new_folder(), debian.path("/usr/share/doc/gyre")
    debian.mount(home, str(home))
    debian.mount(os.environ["REPOSITORY"], "/srv/gyre.git", read_only=True)
    typescript.install(gyre, home / "project")
    for name, text in typescript.EXAMPLE.findall((manual / "typescript.md").read_text()):
        (home / "project" / name).write_text(text)
    node = Path(shutil.which("node")).resolve()
    debian.mount(node.parent, "/opt/node", read_only=True)

    with Shell(home, lambda keys: debian.spawn("bash", keys, env={"HOME": home})) as shell:
        shell.type(f"cd {home} && python3 -m venv --system-site-packages --without-pip venv")
        shell.type(". venv/bin/activate")
        # With no network, it takes its libraries and its build tools from Debian.
        url = "git+file:///srv/gyre.git#subdirectory=clients/python"
        shell.type(f"python3 -m pip install --quiet --no-index --no-build-isolation '{url}'")
        shell.type("gyre serve &")
        shell.type("until gyre status; do sleep 0.1; done")
        shell.follow((manual / "tutorial.md").read_text())
        shell.type("kill $(jobs -p | tail -n +2); cd project")
        shell.type('until gyre workers | grep -q "^No worker"; do sleep 0.1; done')
        shell.type("/opt/node/node worker.mjs &")
        shell.expect("/opt/node/node submit.mjs", "Hello, Ada! This is visit 1.\n")
    assert (manual / "recipes/saga.md").exists()


def test_it_has_a_manual_page_and_completion(debian):
    assert "gyre submit" in debian.run("zcat", "/usr/share/man/man1/gyre.1.gz").text
    debian.run("bash", "-c", ". /usr/share/bash-completion/completions/gyre && complete -p gyre")
    asked = "autoload -U compinit && compinit -uD && print $_comps[gyre]"
    assert debian.run("zsh", "-fc", asked).text == "_gyre\n"


def test_an_upgrade_keeps_the_settings(debian):
    debian.path("/etc/gyre/gyre.toml").write_text("kernels = 3\n")
    debian.run("dpkg", "--install", "/gyre.deb")
    assert debian.path("/etc/gyre/gyre.toml").read_text() == "kernels = 3\n"


def test_the_example_plugin_compiles_against_the_installed_headers_and_loads(debian):
    debian.run("install", "-d", "-o", "nobody", "/opt/bank")
    debian.run("cp", "/usr/share/doc/gyre/examples/bank.cc", "/opt/bank")
    debian.run("gyre-build-plugin", "/opt/bank/bank.cc", "-O0", user=NOBODY)
    start_service(debian, "--plugin", "/opt/bank/bank.so")
    assert submit(debian, "account", "deposit 100", "--key", "ada") == "100"

    spawn_from_unit(debian, "ExecReload").finish()
    debian.path("/opt/bank/bank.so").write_text("junk")
    assert "not a shared library" in spawn_from_unit(debian, "ExecReload").finish(3).stderr


def test_the_installed_protos_compile(debian):
    protos = [f"gyre/v1/{path.name}" for path in debian.path("/usr/include/gyre/v1").iterdir()]
    assert "gyre/v1/jobs.proto" in protos
    debian.run("protoc", "-I/usr/include", "--python_out=/opt", *protos)


def start_image(gyre, image, *flags):
    machine = Machine(gyre, image.files)
    words = image.config["Entrypoint"] + image.config["Cmd"]
    assert not image.config["User"].startswith("0:")
    return machine, machine.spawn(*words, *flags, user=image.config["User"], env=image.env)


# The image has only what the package depends on, so these also show that it depends on enough.
def test_the_image_runs_a_job_and_knows_time_zones(gyre, image):
    machine, server = start_image(gyre, image, "--insecure")
    wait_for_server(server)
    assert submit(machine, "echo", "hello") == "hello"
    machine.run("gyre", "schedule", "add", "nightly", "@daily", "echo", "--zone", "Europe/Berlin")
    stop(server)


def test_the_image_is_not_open_to_all_unless_told(gyre, image):
    _, server = start_image(gyre, image)
    assert "--insecure" in server.finish(2).stderr


def test_a_stall_in_the_image_has_its_file_and_line(gyre, image):
    machine, server = start_image(gyre, image, "--insecure", "--enable", "spin")
    wait_for_server(server)
    submit(machine, "spin", "1s")

    def stack():
        stalls = machine.run("gyre", "stalls", "--json").json_lines
        return [frame for stall in stalls if stall["kind"] == "spin" for frame in stall["stack"]]

    assert re.search(r"services/builtins/\w+\.cc:\d+", "\n".join(wait_until(stack, "the stall")))


def test_the_package_is_root_s_and_for_all_to_read():
    listing = sh("dpkg-deb", "--contents", package(".deb")).decode().splitlines()
    found = {tuple(line.split()[:2]) for line in listing}
    assert found == {(mode, "root/root") for mode in ["drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"]}
