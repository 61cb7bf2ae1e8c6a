import { type ChannelOptions, Client, credentials, Metadata } from "@grpc/grpc-js";
import { GyreError } from "../errors.js";
import type { Endpoint } from "./endpoint.js";
import { findMismatch } from "./handshake.js";
import { loadPem, type Pem } from "./pem.js";

const OPTIONS: ChannelOptions = {
  "grpc.max_receive_message_length": -1,
  // Otherwise a new channel would inherit the last one's connection, or its backoff.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
  "grpc.service_config_disable_resolution": 1,
  // Without pings, a wait would never notice that the server's machine has gone.
  "grpc.keepalive_time_ms": 15_000,
  "grpc.keepalive_timeout_ms": 15_000,
  "grpc-node.flow_control_window": 4 << 20,
};
const THIS_MACHINE = /^(127\.|localhost:|\[::1\]:|0\.0\.0\.0:)/;

/** Connects at first use, and again after a failure. Only its calls keep the process alive. */
export class Connection {
  everAnswered = false;
  readonly #closing = new AbortController();
  #channel: Client | undefined;
  #pem: Pem | undefined;

  constructor(readonly endpoint: Endpoint) {
    this.#pem = endpoint.tls ? loadPem(endpoint.tls) : undefined;
  }

  /** Every call listens to it. */
  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  channel(): Client {
    this.closed.throwIfAborted();
    this.#channel ??= this.#open();
    return this.#channel;
  }

  metadata(): Metadata {
    const metadata = new Metadata();
    if (this.endpoint.token) metadata.set("authorization", `Bearer ${this.endpoint.token}`);
    return metadata;
  }

  /** The calls that have begun on the channel go on. */
  discard(channel: Client | undefined): void {
    if (channel !== this.#channel) return;
    this.#channel = undefined;
    channel?.close();
  }

  findMismatch(): Promise<string | undefined> {
    return findMismatch(this.endpoint, this.#pem);
  }

  close(): void {
    this.#closing.abort(new GyreError("the client is closed"));
    this.discard(this.#channel);
  }

  #open(): Client {
    const { server, tls } = this.endpoint;
    const options = { ...OPTIONS, "grpc.enable_http_proxy": THIS_MACHINE.test(server) ? 0 : 1 };
    if (!tls) return new Client(`dns:${server}`, credentials.createInsecure(), options);
    try {
      this.#pem = loadPem(tls);
    } catch {
      // The files may be in the middle of a renewal. What they last held will do.
    }
    const secure = credentials.createSsl(this.#pem?.ca, this.#pem?.key, this.#pem?.cert);
    const name = tls.serverName ? { "grpc.ssl_target_name_override": tls.serverName } : {};
    return new Client(`dns:${server}`, secure, { ...options, ...name });
  }
}
