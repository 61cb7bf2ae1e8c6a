/** Where a server is, and what to show it: a program's options, completed from the environment. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { loadPem } from "./pem.js";

/** The files are PEM, and are read again for each new connection. */
export interface TlsOptions {
  /** The authorities to trust, in place of the system's. */
  ca?: string;
  /** With `key`, a client certificate. */
  cert?: string;
  key?: string;
  /** What the server's certificate must name, if not the host in its address. */
  serverName?: string;
}

export interface ConnectionOptions {
  /** HOST:PORT. By default GYRE_SERVER, or else 127.0.0.1:7420. */
  server?: string;
  /** The bearer token, or "" for none. By default GYRE_TOKEN. */
  token?: string;
  /** `true` trusts the system's authorities. By default what the GYRE_TLS variables say. */
  tls?: TlsOptions | boolean;
}

/** Plain data, which another thread can be given. */
export interface Endpoint {
  readonly server: string;
  readonly token: string;
  readonly tls: TlsOptions | false;
}

const DEFAULT_SERVER = "127.0.0.1:7420";

/** Throws if the options or their files cannot be used. */
export function endpointOf(options: ConnectionOptions): Endpoint {
  if (typeof options !== "object") throw new TypeError('expected options, as { server: "H:P" }');
  const server = options.server || process.env.GYRE_SERVER || DEFAULT_SERVER;
  const port = Number(/^[^/\s]+:(\d{1,5})$/.exec(server)?.[1]);
  if (!(port > 0 && port < 65536)) {
    throw new TypeError(`the server's address "${server}" is not HOST:PORT, as ${DEFAULT_SERVER}`);
  }
  const token = (options.token ?? process.env.GYRE_TOKEN ?? "").trim();
  if (!/^[!-~]{0,4096}$/.test(token)) {
    throw new TypeError("a token is at most 4096 characters of printable ASCII, with no space");
  }
  const tls = options.tls ?? tlsOfEnvironment();
  return { server, token, tls: tls && checked(tls === true ? {} : tls) };
}

function tlsOfEnvironment(): TlsOptions | false {
  const { env } = process;
  const on = /^(true|t|yes|y|1)$/i.test(env.GYRE_TLS ?? "");
  if (!on && !/^(false|f|no|n|0|)$/i.test(env.GYRE_TLS ?? "")) {
    throw new TypeError("GYRE_TLS is not true or false");
  }
  const tls = {
    ca: env.GYRE_TLS_CA,
    cert: env.GYRE_TLS_CERT,
    key: env.GYRE_TLS_KEY,
    serverName: env.GYRE_TLS_SERVER_NAME,
  };
  return (on || Object.values(tls).some(Boolean)) && tls;
}

function checked({ ca, cert, key, serverName }: TlsOptions): TlsOptions {
  if (!cert !== !key) {
    throw new TypeError("a client certificate needs both cert and key (GYRE_TLS_CERT, _KEY)");
  }
  const tls = { ca: path(ca, "ca"), cert: path(cert, "cert"), key: path(key, "key"), serverName };
  loadPem(tls);
  return tls;
}

/** Absolute, since the file is read again when the working directory may have changed. */
function path(file: string | undefined, what: string): string | undefined {
  if (!file) return undefined;
  // An error about a missing file would quote the key.
  if (typeof file !== "string" || (/-----|^LS0tLS1/.test(file) && !existsSync(file))) {
    throw new TypeError(`the TLS ${what} is to be a file's name, not its contents`);
  }
  return resolve(file);
}
