"""With TLS and no authority of its own, a client trusts what OpenSSL does."""

import shutil

import pytest
from python_support import start_python
from secured import new_authority, openssl

PROGRAM = "import gyre; c = gyre.Client(tls=True); print(c.wait(c.submit('echo', 'hi')).result)"


@pytest.fixture(scope="module")
def secure(shared_gyre):
    """A server whose authority is in authority.pem, and in the hashed folder `trusted`."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        shared_gyre.env.pop(name, None)
    folder = shared_gyre.folder
    authority = new_authority(folder, "authority")
    (folder / "trusted").mkdir()
    shutil.copy(authority.cert, folder / "trusted")
    openssl("rehash", folder / "trusted")
    return shared_gyre.serve("--kernels", 1, *authority.issue_for_server("server").flags)


PLACES = [
    {"SSL_CERT_FILE": "authority.pem"},
    {"SSL_CERT_DIR": "absent:trusted"},
    {"SSL_CERT_FILE": "absent", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": "authority.pem"},
]


@pytest.mark.parametrize("env", PLACES)
def test_python_trusts_them(secure, env):
    assert start_python(secure, "-c", PROGRAM, env=env).finish().text == "b'hi'\n"


@pytest.mark.parametrize("env", PLACES)
def test_the_command_trusts_them(secure, env):
    assert secure.result("echo", "hi", "--tls", env=env) == b"hi"


def test_neither_trusts_another_authority(secure):
    env = {"SSL_CERT_FILE": str(new_authority(secure.gyre.folder, "other").cert)}
    assert "not trusted" in start_python(secure, "-c", PROGRAM, env=env).finish(1).stderr
    assert "not trusted" in secure.run("status", "--tls", env=env, status=3).stderr


def test_python_says_when_the_system_has_none(secure):
    env = {"SSL_CERT_FILE": "absent", "SSL_CERT_DIR": "absent"}
    error = start_python(secure, "-c", PROGRAM, env=env).finish(1).stderr
    assert "ValueError: this system has no certificate authorities" in error


def test_python_reads_its_files_again_after_a_change_of_directory(secure):
    program = """
import os, shutil, gyre
shutil.copy("renewed_from.pem", "renewed.pem")
client = gyre.Client(tls=gyre.Tls(ca="renewed.pem"))
shutil.copy("authority.pem", "renewed.pem")
os.chdir("trusted")
client.submit("echo")
"""
    new_authority(secure.gyre.folder, "renewed_from")
    start_python(secure, "-c", program).finish()
