/** Turns gRPC's statuses into the package's errors. */

import { status } from "@grpc/grpc-js";
import {
  type GyreError,
  NotFoundError,
  OverloadedError,
  RefusedError,
  UnavailableError,
} from "../errors.js";

// Only gRPC's text tells a missing server from one whose kernel died during the handshake.
const SIGNS_OF_ABSENCE = [
  ["ECONNREFUSED", "connection refused"],
  ["Name resolution failed", "unknown host"],
] as const;
const NEVER_CONNECTED = /No connection established|before call started/;
// The library's words for a call whose connection broke, or was closed by a proxy.
const RESET = /RST_STREAM|Write error|ECONNRESET|EPIPE|Bandwidth exhausted/;

export function errorOfReport({ code, message }: { code: number; message: string }): GyreError {
  const name = status[code] ?? "UNKNOWN";
  if (code === status.UNAVAILABLE) return new UnavailableError(message);
  if (code === status.NOT_FOUND) return new NotFoundError(message, name);
  if (code === status.RESOURCE_EXHAUSTED) return new OverloadedError(message, name);
  return new RefusedError(message, name);
}

export function errorOfCall({ code, details }: { code: status; details: string }): GyreError {
  const broken =
    code === status.CANCELLED ||
    code === status.UNKNOWN ||
    ((code === status.INTERNAL || code === status.RESOURCE_EXHAUSTED) && RESET.test(details));
  return errorOfReport({
    code: broken ? status.UNAVAILABLE : code,
    message: details || status[code],
  });
}

export function isRefusal(error: unknown, ...codes: (keyof typeof status)[]): boolean {
  return error instanceof RefusedError && codes.some((code) => code === error.code);
}

export function whyAbsent(error: Error): string | undefined {
  return SIGNS_OF_ABSENCE.find(([sign]) => error.message.includes(sign))?.[1];
}

export function hadConnected(error: Error): boolean {
  return !NEVER_CONNECTED.test(error.message) && !whyAbsent(error);
}

/** Whether a request that failed so may have taken effect. */
export function mayHaveArrived(error: Error): boolean {
  return error instanceof UnavailableError && hadConnected(error);
}
