import type { TestContext } from "node:test";
import { promisify } from "node:util";
import {
  Client,
  credentials,
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  status,
} from "@grpc/grpc-js";

const asItIs = (bytes: Buffer) => bytes;

/** Passes one method's streams on to a real server, and keeps what goes by. */
export class Relay {
  address = "";
  streams = 0;
  readonly requests: Buffer[] = [];
  readonly responses: Buffer[] = [];
  /** A response that it picks is lost, and its stream breaks. */
  loses: (response: Buffer) => boolean = () => false;

  static async start(t: TestContext, target: string, path: string): Promise<Relay> {
    const relay = new Relay();
    const server = new Server();
    const client = new Client(target, credentials.createInsecure(), {
      "grpc.enable_http_proxy": 0,
    });
    const pass = (near: ServerDuplexStream<Buffer, Buffer>) => relay.#pass(near, client, path);
    server.register(path, pass, asItIs, asItIs, "bidi");
    const bind = promisify(server.bindAsync.bind(server));
    relay.address = `127.0.0.1:${await bind("127.0.0.1:0", ServerCredentials.createInsecure())}`;
    t.after(() => {
      server.forceShutdown();
      client.close();
    });
    return relay;
  }

  #pass(near: ServerDuplexStream<Buffer, Buffer>, client: Client, path: string): void {
    this.streams++;
    const far = client.makeBidiStreamRequest(path, asItIs, asItIs);
    let broken = false;
    near.on("data", (request: Buffer) => {
      this.requests.push(request);
      far.write(request);
    });
    far.on("data", (response: Buffer) => {
      broken ||= this.loses(response);
      if (broken) return far.cancel();
      this.responses.push(response);
      near.write(response);
    });
    near.on("end", () => far.end());
    near.on("cancelled", () => far.cancel());
    far.on("error", () => near.emit("error", { code: status.UNAVAILABLE, details: "cut" }));
    far.on("status", ({ code }) => code === status.OK && near.end());
  }
}
