"""Runs the nginx configuration that gyre ships, in front of a test's server."""

import signal
import socket
from pathlib import Path

from harness import wait_until
from node import children, ended
from secured import Caller, new_authority, new_token, token_file

SHIPPED = Path("deploy/nginx/nginx.conf").read_text()


def free_addresses(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = ["127.0.0.1:%d" % each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return addresses


class Nginx:
    """With a server of its own, which needs a token. `caller` has what a client needs."""

    def __init__(self, gyre, changes=None):
        """`changes` maps text of the shipped configuration to what takes its place."""
        folder = gyre.folder
        authority = new_authority(folder, "authority")
        identity = authority.issue_for_server("proxy")
        self.gyre = gyre
        self.caller = Caller(new_token(), authority)
        tokens = token_file(folder / "tokens", self.caller.token)
        self.server = gyre.serve("--kernels", 1, "--drain", "1s", "--admin-token-file", tokens)
        self.address, http = free_addresses(2)
        self.http = f"https://{http}"
        self.env = {**self.caller.env, "GYRE_SERVER": self.address}

        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {folder}/{kind}; " for kind in kinds)
        text = SHIPPED
        for shipped, ours in {
            "worker_processes auto": "worker_processes 1",
            "worker_shutdown_timeout 10s": "worker_shutdown_timeout 100ms",
            "/run/nginx.pid": folder / "nginx.pid",
            "/var/log/nginx/error.log": "stderr",
            "/etc/gyre/proxy.pem": identity.cert,
            "/etc/gyre/proxy.key": identity.key,
            "\nhttp {": "\nhttp {" + temporary,
            "127.0.0.1:7420": self.server.address,
            "127.0.0.1:7421": self.server.http.removeprefix("http://"),
            "listen 8420": f"listen {self.address}",
            "listen 8421": f"listen {http}",
            **(changes or {}),
        }.items():
            assert text.count(shipped) == 1, shipped
            text = text.replace(shipped, str(ours))
        (folder / "nginx.conf").write_text(text)
        self.process = gyre.spawn("-c", folder / "nginx.conf", "-g", "daemon off;", program="nginx")
        wait_until(self._workers, "nginx to start")

    def _workers(self):
        assert self.process.running, self.process.log
        return children(self.process.pid)

    def reload(self):
        """Returns once the connections from before have been closed."""
        old = self._workers()
        self.process.signal(signal.SIGHUP)
        wait_until(lambda: all(map(ended, old)), "nginx's old workers to end")

    def spawn(self, *args, **options):
        return self.gyre.spawn(*args, env=self.env, **options)

    def run(self, *args, **options):
        return self.gyre.run(*args, env=self.env, **options)

    def direct(self, *args):
        """Runs a command that goes around the proxy."""
        return self.server.run(*args, env={"GYRE_TOKEN": self.caller.token})
