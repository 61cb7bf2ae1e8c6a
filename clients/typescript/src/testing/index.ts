export { check, type Verdict } from "../check/check.js";
export { type SettleOptions, TestServer, type WorkOptions } from "./test-server.js";
