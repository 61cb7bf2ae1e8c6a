"""Makes certificates and token files, and calls a server with whatever credentials a test picks."""

import http.client
import queue
import re
import secrets
import ssl
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from harness import PATIENCE

EC_KEY = ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")
# They need no credentials.
OPEN_ROUTES = re.compile(r"/(|metrics|healthz|readyz|openapi\.json|dashboard/[\w/]+\.(js|css|svg))")


def all_methods(*other_files):
    """The path of each method of gyre.v1, and of those files of gRPC's own."""
    files = [*Path("proto").glob("gyre/v1/*.proto"), *other_files]
    with tempfile.NamedTemporaryFile() as output:
        includes = ["-Iproto", "-I/usr/share/grpc-proto"]
        subprocess.run(["protoc", *includes, "-o", output.name, *files], check=True)
        descriptors = FileDescriptorSet.FromString(output.read())
    return {
        f"/{file.package}.{service.name}/{method.name}"
        for file in descriptors.file
        for service in file.service
        for method in service.method
    }


def openssl(*words, stdin=None):
    command = ["openssl", *map(str, words)]
    return subprocess.run(command, input=stdin, check=True, capture_output=True).stdout


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path

    @property
    def flags(self):
        return ("--tls-cert", self.cert, "--tls-key", self.key)

    def issue(self, name, *extensions, subject=None, days=2, key=EC_KEY):
        """Signs a certificate, whose files go beside this one's."""
        made = Identity(self.cert.with_name(f"{name}.pem"), self.cert.with_name(f"{name}.key"))
        words = ["-newkey", *key, "-nodes", "-keyout", made.key, "-subj", subject or f"/CN={name}"]
        words += [word for extension in extensions for word in ("-addext", extension)]
        signer = ["-CA", self.cert, "-CAkey", self.key, "-copy_extensions", "copy", "-days", days]
        openssl("x509", "-req", *signer, "-out", made.cert, stdin=openssl("req", "-new", *words))
        return made

    def issue_for_server(self, name, **options):
        return self.issue(name, "subjectAltName=IP:127.0.0.1,DNS:gyre.test", **options)


def new_authority(folder, name):
    made = Identity(folder / f"{name}.pem", folder / f"{name}.key")
    words = ["-nodes", "-keyout", made.key, "-out", made.cert, "-subj", f"/CN={name}"]
    openssl("req", "-x509", "-newkey", *EC_KEY, *words)
    return made


def new_token():
    return secrets.token_hex(16)


def token_file(path, *tokens):
    path.write_text("".join(token + "\n" for token in tokens))
    return path


@dataclass(frozen=True)
class Caller:
    """It speaks TLS if it has an authority to trust."""

    token: str | None = None
    trusts: Identity | None = None
    identity: Identity | None = None

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def env(self):
        variables = {
            "GYRE_TOKEN": self.token,
            "GYRE_TLS_CA": self.trusts and self.trusts.cert,
            "GYRE_TLS_CERT": self.identity and self.identity.cert,
            "GYRE_TLS_KEY": self.identity and self.identity.key,
        }
        return {name: str(value) for name, value in variables.items() if value}

    @property
    def metadata(self):
        return [("authorization", f"Bearer {self.token}")] if self.token else []

    def channel(self, server):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        if not self.trusts:
            return grpc.insecure_channel(server.address, options)
        own = [self.identity.key, self.identity.cert] if self.identity else []
        texts = [path.read_bytes() for path in (self.trusts.cert, *own)]
        return grpc.secure_channel(server.address, grpc.ssl_channel_credentials(*texts), options)

    def call(self, server, path="/gyre.v1.Jobs/List"):
        """Sends an empty request on a new connection, and names the status of the first answer."""
        with self.channel(server) as channel:
            method = channel.stream_stream(path)
            try:
                next(method(iter([b""]), timeout=PATIENCE, metadata=self.metadata), None)
            except grpc.RpcError as failure:
                return failure.code().name
            return "OK"

    def http(self, server):
        address = server.http.partition("://")[2]
        if not self.trusts:
            return closing(http.client.HTTPConnection(address, timeout=PATIENCE))
        context = ssl.create_default_context(cafile=self.trusts.cert)
        if self.identity:
            context.load_cert_chain(self.identity.cert, self.identity.key)
        return closing(http.client.HTTPSConnection(address, timeout=PATIENCE, context=context))

    def fetch(self, server, path, method="GET"):
        """The status and the body; or None and the error, if the handshake fails."""
        with self.http(server) as connection:
            try:
                connection.request(method, path, headers=dict(self.metadata))
                response = connection.getresponse()
            except (ssl.SSLError, ConnectionError) as error:
                return None, str(error)
            return response.status, response.read().decode()

    def verdicts(self, server):
        """What each of two kernels, and the HTTP port, makes of this caller."""
        return self.call(server), self.call(server), self.fetch(server, "/absent")[0]


ADMITTED = ("OK", "OK", 404)
UNKNOWN = ("UNAUTHENTICATED", "UNAUTHENTICATED", 401)
NO_HANDSHAKE = ("UNAVAILABLE", "UNAVAILABLE", None)


class OpenCall:
    """A call whose requests the test sends when it pleases."""

    def __init__(self, channel, path, caller):
        self.requests = queue.SimpleQueue()
        method = channel.stream_stream(path)
        self.responses = method(iter(self.requests.get, None), PATIENCE, caller.metadata)

    def ask(self, request):
        self.requests.put(request.SerializeToString())
        return next(self.responses)


class Fortress:
    """A server with TLS, client certificates and both kinds of token."""

    def __init__(self, gyre, *flags, **options):
        folder = gyre.folder
        self.authority = new_authority(folder, "authority")
        self.identity = self.authority.issue_for_server("server")
        self.client = Caller(new_token(), self.authority, self.authority.issue("client"))
        self.admin = self.client.but(token=new_token())
        self.other_authority = new_authority(folder, "other")
        self.stranger = self.admin.but(identity=self.other_authority.issue("stranger"))
        self.server = gyre.serve(
            *("--kernels", 2, "--drain", "1s", *self.identity.flags, *flags),
            *("--tls-ca", self.authority.cert),
            *("--token-file", token_file(folder / "tokens", self.client.token)),
            *("--admin-token-file", token_file(folder / "admins", self.admin.token)),
            **options,
        )
