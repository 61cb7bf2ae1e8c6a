"""A password file works with the modes that Kubernetes gives a mounted Secret."""

import pytest
from postgres import PASSWORD


def mount(gyre, password, mode):
    """Replaces the file behind a link, as a kubelet does."""
    new = gyre.folder / "new"
    new.write_text(f"*:*:*:gyre:{password}\n")
    new.chmod(mode)
    new.replace(gyre.folder / "data")
    link = gyre.folder / "pgpass"
    if not link.exists():
        link.symlink_to("data")
    return link


def without_password(postgres):
    return postgres.url.replace(f":{PASSWORD}", "")


@pytest.mark.parametrize("mode", [0o440, 0o644, 0o600], ids=oct)
def test_the_variable_names_the_file(postgres, gyre, mode):
    env = {"PGPASSFILE": str(mount(gyre, PASSWORD, mode))}
    server = gyre.serve("--kernels", 1, store=without_password(postgres), env=env)
    assert server.result("echo", "in") == b"in"
    assert "password file" not in server.log and PASSWORD not in server.log


def test_the_url_names_the_file_and_a_new_password_is_picked_up(postgres, gyre):
    url = f"{without_password(postgres)}?passfile={mount(gyre, PASSWORD, 0o440)}"
    server = gyre.serve("--kernels", 1, store=url)
    try:
        postgres.sql("ALTER ROLE gyre PASSWORD 'another'")
        mount(gyre, "another", 0o440)
        server.run("reload")
        assert server.result("echo", "still") == b"still"
    finally:
        postgres.sql(f"ALTER ROLE gyre PASSWORD '{PASSWORD}'")


def test_a_file_that_anybody_can_change_is_refused(postgres, gyre):
    env = {"PGPASSFILE": str(mount(gyre, PASSWORD, 0o666))}
    server = gyre.new_server(store=without_password(postgres), env=env)
    assert "group or world access" in server.refusal()
