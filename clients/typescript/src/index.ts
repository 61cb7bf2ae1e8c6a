export type { State, Update } from "./client/actors.js";
export { Client, type ClientOptions, type SubmitOptions } from "./client/client.js";
export type { FlowControl, KindOptions, LimitOptions, Selection } from "./client/flow.js";
export type { FlowSettings, Hold, KindSettings, Limit } from "./client/flow-values.js";
export type { Entry, Tree } from "./client/histories.js";
export type { WaitOptions } from "./client/job-requests.js";
export type { ListOptions, LogLine } from "./client/listing.js";
export type { Purged, PurgeTarget } from "./client/purge.js";
export type { Schedule, ScheduleOptions, Scheduler } from "./client/schedules.js";
export type { JobSpec, SubmitManyOptions } from "./client/submit-many.js";
export { type Queryable, submitInTransaction } from "./client/transaction.js";
export type { Why } from "./client/why.js";
export {
  AttemptEndedError,
  CallFailedError,
  CancelledError,
  ChildFailedError,
  GyreError,
  JobFailedError,
  NotFoundError,
  OverloadedError,
  PermanentError,
  ReceiveTimeoutError,
  RefusedError,
  RetryAfter,
  SignalFailedError,
  Snooze,
  type SnoozeScope,
  StepFailedError,
  UnavailableError,
  WaitTimeoutError,
} from "./errors.js";
export type { CallOptions } from "./transport/calls.js";
export type { ConnectionOptions, TlsOptions } from "./transport/endpoint.js";
export { Data } from "./values/data.js";
export type { AttemptError, JobInfo, JobRef, JobStatus, Progress } from "./values/job-info.js";
export type { Debounce, JobOptions } from "./values/job-spec.js";
export type { AnyKinds, Kind, Kinds } from "./values/kinds.js";
export type { Duration } from "./values/time.js";
export type { Logger } from "./worker/attempt.js";
export type { Job } from "./worker/job.js";
export { type Handler, type RunOptions, Worker, type WorkerOptions } from "./worker/worker.js";
export type { Child, SpawnOptions } from "./workflow/children.js";
export type { First, FirstOptions } from "./workflow/first.js";
export type { ChangeOptions } from "./workflow/point.js";
export type { Recorded, StepContext, StepOptions } from "./workflow/steps.js";
