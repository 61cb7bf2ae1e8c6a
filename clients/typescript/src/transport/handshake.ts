import { isIP } from "node:net";
import { checkServerIdentity, connect } from "node:tls";
import { deferred } from "../promises.js";
import type { Endpoint } from "./endpoint.js";
import type { Pem } from "./pem.js";

const PROBE_MS = 3000;
const CERTIFICATE_REFUSED =
  "refused the client certificate; it must be in date, allow client authentication, and be" +
  " signed by an authority in the server's --tls-ca";

/**
 * What the server disagrees about, in words that follow its address.
 *
 * gRPC reports a refused handshake as it does a kernel that died during one, which is worth another
 * try. This tells them apart with a handshake of its own, over which it sends nothing.
 */
export function findMismatch({ server, tls }: Endpoint, pem?: Pem): Promise<string | undefined> {
  const colon = server.lastIndexOf(":");
  const host = server.slice(0, colon).replace(/^\[|\]$/g, "");
  const name = (tls ? tls.serverName : "") || host;
  const { promise, resolve } = deferred<string | undefined>();
  const socket = connect({
    ...pem,
    host,
    port: Number(server.slice(colon + 1)),
    servername: isIP(name) ? undefined : name,
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    ALPNProtocols: ["h2"],
    rejectUnauthorized: false,
  });
  socket.setTimeout(PROBE_MS, () => resolve(undefined));
  socket.on("error", ({ code }: NodeJS.ErrnoException) => {
    if (!tls || code !== "ERR_SSL_WRONG_VERSION_NUMBER") return;
    resolve("does not speak TLS; leave out `tls` and the GYRE_TLS variables");
  });
  let onClose: string | undefined;
  socket.on("close", () => resolve(onClose));
  socket.on("secureConnect", () => {
    if (!tls) return resolve("speaks TLS; set GYRE_TLS_CA, or pass `tls`");
    if (!socket.authorized) return resolve(distrust(String(socket.authorizationError), name));
    if (!tls.cert || socket.alpnProtocol !== "h2") return resolve(undefined);
    // In TLS 1.3 the server judges a client after the handshake. If content, it sends settings.
    onClose = CERTIFICATE_REFUSED;
    socket.on("data", () => resolve(undefined));
  });
  return promise.finally(() => socket.destroy());
}

function distrust(code: string, name: string): string {
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    const advice = "connect by a name that it holds, or set GYRE_TLS_SERVER_NAME";
    return `has a certificate that is not for "${name}"; ${advice}`;
  }
  const advice = code === "CERT_HAS_EXPIRED" ? "renew it" : "name its authority with GYRE_TLS_CA";
  return `has a certificate that is not trusted (${code}); ${advice}`;
}
