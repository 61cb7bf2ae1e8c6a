/** Reads the files of TLS. */

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createSecureContext, rootCertificates } from "node:tls";
import type { TlsOptions } from "./endpoint.js";

export interface Pem {
  readonly ca: Buffer;
  readonly cert?: Buffer;
  readonly key?: Buffer;
}

const BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/cert.pem",
];
// The names that `openssl rehash` gives.
const HASHED = /^[0-9a-f]{8}\.\d$/;

export function loadPem(tls: TlsOptions): Pem {
  const ca = tls.ca ? readFileSync(tls.ca) : systemAuthorities();
  if (!ca.includes("CERTIFICATE-----")) {
    throw new TypeError(`${tls.ca ?? "SSL_CERT_FILE"} holds no certificates in PEM form`);
  }
  if (!tls.cert || !tls.key) return { ca };
  const identity = { cert: readFileSync(tls.cert), key: readFileSync(tls.key) };
  try {
    createSecureContext(identity);
  } catch (cause) {
    const files = `${tls.cert} and ${tls.key}`;
    throw new TypeError(`${files} are not a certificate and its unencrypted key`, { cause });
  }
  return { ca, ...identity };
}

/** Left to itself, Node.js would trust only the copy that it ships with. */
function systemAuthorities(): Buffer {
  const { env } = process;
  const bundle =
    env.GRPC_DEFAULT_SSL_ROOTS_FILE_PATH || env.SSL_CERT_FILE || BUNDLES.find(existsSync);
  const hashed = (env.SSL_CERT_DIR?.split(delimiter) ?? []).filter(existsSync).flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => HASHED.test(name))
      .map((name) => join(folder, name)),
  );
  const texts = [bundle, ...hashed, env.NODE_EXTRA_CA_CERTS].flatMap((file) =>
    file && existsSync(file) ? [readFileSync(file, "latin1")] : [],
  );
  return Buffer.from([...(bundle ? [] : rootCertificates), ...texts].join("\n"), "latin1");
}
