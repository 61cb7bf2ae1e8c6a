"""What a client shows a server, whom it trusts to be one, and why a handshake fails."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import socket
import ssl
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import]

_PROBE_SECONDS = 3.0
_SWITCH = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_SWITCH |= dict.fromkeys(("false", "f", "no", "n", "0", ""), False)
# OpenSSL's codes for a certificate that has expired, and for one of another host or address.
_EXPIRED = 10
_MISNAMED = (62, 64)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@dataclass(frozen=True, kw_only=True)
class Tls:
    """How to speak TLS. The files are PEM, and are read again for each new connection.

    `ca` holds the authorities to trust, in place of the system's. `cert` and `key` are a client
    certificate. `server_name` is what the server's must name, if not the host in its address.
    """

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str | None = None


def _tls_of_environment() -> Tls | None:
    on = _SWITCH.get(os.environ.get("GYRE_TLS", "").lower())
    if on is None:
        raise ValueError("GYRE_TLS is not true or false")
    fields = ("ca", "cert", "key", "server_name")
    given = {name: os.environ.get(f"GYRE_TLS_{name.upper()}") or None for name in fields}
    return Tls(**given) if on or any(given.values()) else None


def _read(path: str | os.PathLike[str] | None, what: str) -> bytes | None:
    if path is None:
        return None
    if "-----" in str(path) or str(path).startswith("LS0tLS1"):
        if not os.path.exists(path):
            raise ValueError(f"the TLS {what} is to be a file's name, not its contents")
    return Path(path).read_bytes()


def _anchored(tls: Tls) -> Tls:
    """The files are read again later, when a handler may have changed the working directory."""
    paths = {name: getattr(tls, name) for name in ("ca", "cert", "key")}
    return replace(tls, **{name: Path(path).absolute() for name, path in paths.items() if path})


def _system_authorities() -> bytes | None:
    """What the ssl module trusts. Left to itself, grpcio would use a copy that it ships with."""
    if os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        return None
    places = ssl.get_default_verify_paths()
    files = [places.cafile] if places.cafile else []
    for folder in os.environ.get(places.openssl_capath_env, places.openssl_capath).split(
        os.pathsep
    ):
        # The names that `openssl rehash` gives.
        files += sorted(glob.glob(f"{glob.escape(folder)}/????????.[0-9]"))
    found: list[bytes] = []
    for file in files:
        with contextlib.suppress(OSError):  # As OpenSSL does.
            found += _CERTIFICATE.findall(Path(file).read_bytes())
    if not found:
        raise ValueError(
            "this system has no certificate authorities: install ca-certificates, or name a file"
            " of them with SSL_CERT_FILE or GYRE_TLS_CA"
        )
    return b"\n".join(dict.fromkeys(found))


def _context(tls: Tls) -> ssl.SSLContext:
    """Unlike gRPC, the ssl module says what is wrong with a file."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    try:
        if tls.ca is not None:
            context.load_verify_locations(tls.ca)
    except ssl.SSLError as error:
        raise ValueError(f"{tls.ca} holds no certificates in PEM form") from error
    try:
        if tls.cert is not None:
            context.load_cert_chain(tls.cert, tls.key, password="")
    except ssl.SSLError as error:
        raise ValueError(
            f"{tls.cert} and {tls.key} are not a certificate and its unencrypted key, in PEM form"
        ) from error
    return context


class Credentials:
    """Raises ValueError or OSError if they cannot be used. Any thread may call it."""

    def __init__(self, token: str | None, tls: Tls | bool | None) -> None:
        token = (os.environ.get("GYRE_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch(r"[!-~]{0,4096}", token):
            raise ValueError("a token is at most 4096 characters of printable ASCII, with no space")
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        if tls is None:
            tls = _tls_of_environment()
        self._tls = Tls() if tls is True else tls or None
        if not isinstance(self._tls, Tls | None):
            raise TypeError("tls is a gyre.Tls, True or False")
        if self._tls and (self._tls.cert is None) != (self._tls.key is None):
            raise ValueError("a client certificate needs both cert and key (GYRE_TLS_CERT, _KEY)")
        self._texts: list[bytes | None] = []
        self._load()
        self._tls = self._tls and _anchored(self._tls)

    def _load(self) -> None:
        if tls := self._tls:
            authorities = _system_authorities() if tls.ca is None else _read(tls.ca, "ca")
            texts = [authorities, _read(tls.key, "key"), _read(tls.cert, "cert")]
            if texts != self._texts:
                _context(tls)
                self._texts = texts

    def channel(self, target: str, options: list[tuple[str, Any]]) -> Any:
        if self._tls is None:
            return grpc.insecure_channel(target, options)
        # The files may be in the middle of a renewal. What they last held will do.
        with contextlib.suppress(OSError, ValueError):
            self._load()
        if self._tls.server_name:
            options = [*options, ("grpc.ssl_target_name_override", self._tls.server_name)]
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(*self._texts), options)

    def find_mismatch(self, address: str) -> str | None:
        """What the server disagrees about, in words that follow its address. It blocks.

        gRPC reports a refused handshake as it does a kernel that died during one, which is worth
        another try. This tells them apart with a handshake of its own.
        """
        host, _, port = address.rpartition(":")
        host = host.strip("[]")
        tls = self._tls or Tls()
        name = tls.server_name or host
        try:
            context = _context(tls)
            if self._tls is None:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            elif tls.ca is None:
                context.load_default_certs()
            with socket.create_connection((host, int(port)), _PROBE_SECONDS) as plain:
                with context.wrap_socket(plain, server_hostname=name) as secure:
                    return self._judge(secure)
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in _MISNAMED:
                return (
                    f"has a certificate that is not for {name!r}; connect by a name that it holds,"
                    " or set GYRE_TLS_SERVER_NAME"
                )
            expired = error.verify_code == _EXPIRED
            advice = "renew it" if expired else "name its authority with GYRE_TLS_CA"
            return f"has a certificate that is not trusted ({error.verify_message}); {advice}"
        except (OSError, ValueError) as error:
            if self._tls and getattr(error, "reason", None) == "WRONG_VERSION_NUMBER":
                return "does not speak TLS; leave out `tls` and the GYRE_TLS variables"
            return None

    def _judge(self, secure: ssl.SSLSocket) -> str | None:
        if self._tls is None:
            return "speaks TLS; set GYRE_TLS_CA, or pass `tls`"
        if self._tls.cert is None or secure.selected_alpn_protocol() != "h2":
            return None
        # In TLS 1.3 the server judges a client after the handshake. If content, it sends settings.
        with contextlib.suppress(ssl.SSLError, ConnectionError):
            if secure.recv(1):
                return None
        return (
            "refused the client certificate; it must be in date, allow client authentication, and"
            " be signed by an authority in the server's --tls-ca"
        )
