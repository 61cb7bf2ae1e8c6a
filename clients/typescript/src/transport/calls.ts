/** Single tries of gRPC calls, typed by the generated descriptions of their methods. */

import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import type { GyreError } from "../errors.js";
import { deferred, ignore, onAbort } from "../promises.js";
import { errorOfCall } from "./status.js";
import type { Tries } from "./tries.js";

export type Method<I extends DescMessage, O extends DescMessage> = DescMethod & {
  input: I;
  output: O;
};

export interface CallOptions {
  /** Ends the wait, and rejects with its reason. What was asked for may still take effect. */
  signal?: AbortSignal;
}

// In requests.
const MAX_UNWRITTEN = 8;

export interface Duplex<Request> {
  /** The server is not taking requests as fast as they are written. */
  readonly behind: boolean;
  /** Gives what broke the stream, or nothing if it ended in good order. */
  readonly ended: Promise<GyreError | undefined>;
  write(request: Request): void;
  /** Closes this side. */
  end(): void;
  cancel(): void;
}

function describe<I extends DescMessage, O extends DescMessage>(method: Method<I, O>) {
  const encode = (request: MessageInitShape<I>): Buffer => {
    const bytes = toBinary<I>(method.input, create<I>(method.input, request));
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  };
  // Slices of a plain Uint8Array are cheaper than those of a Buffer.
  const decode = ({ buffer, byteOffset, byteLength }: Buffer): MessageShape<O> =>
    fromBinary<O>(method.output, new Uint8Array(buffer, byteOffset, byteLength));
  return [`/${method.parent.typeName}/${method.name}`, encode, decode] as const;
}

export async function callUnary<I extends DescMessage, O extends DescMessage>(
  tries: Tries,
  method: Method<I, O>,
  request: MessageInitShape<I>,
): Promise<MessageShape<O>> {
  const { promise, resolve, reject } = deferred<MessageShape<O>>();
  const call = tries
    .begin()
    .makeUnaryRequest(...describe(method), request, tries.connection.metadata(), (error, answer) =>
      error ? reject(errorOfCall(error)) : resolve(answer as MessageShape<O>),
    );
  return promise.finally(cancelOnAbort(tries, call));
}

export async function* callStreaming<I extends DescMessage, O extends DescMessage>(
  tries: Tries,
  method: Method<I, O>,
  request: MessageInitShape<I>,
): AsyncGenerator<MessageShape<O>> {
  const call = tries
    .begin()
    .makeServerStreamRequest(...describe(method), request, tries.connection.metadata());
  call.on("error", ignore);
  const forget = cancelOnAbort(tries, call);
  try {
    yield* call;
  } catch (error) {
    throw errorOfCall(error as Parameters<typeof errorOfCall>[0]);
  } finally {
    forget();
    call.cancel();
  }
}

export function callDuplex<I extends DescMessage, O extends DescMessage>(
  tries: Tries,
  method: Method<I, O>,
  onResponse: (response: MessageShape<O>) => void,
): Duplex<MessageInitShape<I>> {
  const call = tries
    .begin()
    .makeBidiStreamRequest(...describe(method), tries.connection.metadata());
  const { promise, resolve } = deferred<GyreError | undefined>();
  call.on("data", onResponse);
  call.on("error", ignore);
  call.on("status", (end) => {
    // Responses that came before the status may still be in the stream's buffer.
    setImmediate(() => {
      call.off("data", onResponse);
      resolve(end.code === status.OK ? undefined : errorOfCall(end));
    });
  });
  return {
    ended: promise.finally(cancelOnAbort(tries, call)),
    get behind() {
      return call.writableLength > MAX_UNWRITTEN;
    },
    write: (request) => call.write(request),
    end: () => call.end(),
    cancel: () => call.cancel(),
  };
}

function cancelOnAbort({ connection, signal }: Tries, call: { cancel(): void }): () => void {
  const forgetClosed = onAbort(connection.closed, () => call.cancel());
  const forgetSignal = onAbort(signal, () => call.cancel());
  return () => {
    forgetClosed();
    forgetSignal();
  };
}
