"""Client and worker for gyre, a server for durable jobs and keyed actors.

The names in __all__ are public. Everything else is private.
"""

from ._async_client import AsyncClient
from ._async_job import AsyncChild, AsyncJob
from ._client import Client
from ._control_values import FlowSettings, Hold, KindSettings, Limit, Why
from ._errors import (
    CallFailed,
    Cancelled,
    ChildFailed,
    Error,
    JobFailed,
    NotFound,
    Overloaded,
    Permanent,
    ReceiveTimeout,
    Refused,
    RetryAfter,
    Revoked,
    ServerWarning,
    SignalFailed,
    Snooze,
    StepFailed,
    Unavailable,
)
from ._job import Child, Job
from ._log_handler import LogHandler
from ._schedules import Schedule
from ._security import Tls
from ._transaction import submit_in_transaction, submit_in_transaction_async
from ._values import (
    AttemptError,
    Debounce,
    JobInfo,
    JobSpec,
    LogLine,
    Progress,
    Purged,
    State,
    Update,
)
from ._worker import Worker
from ._workflow_values import Entry, Tree

__all__ = [
    "AsyncChild",
    "AsyncClient",
    "AsyncJob",
    "AttemptError",
    "CallFailed",
    "Cancelled",
    "Child",
    "ChildFailed",
    "Client",
    "Debounce",
    "Entry",
    "Error",
    "FlowSettings",
    "Hold",
    "Job",
    "JobFailed",
    "JobInfo",
    "JobSpec",
    "KindSettings",
    "Limit",
    "LogHandler",
    "LogLine",
    "NotFound",
    "Overloaded",
    "Permanent",
    "Progress",
    "Purged",
    "ReceiveTimeout",
    "Refused",
    "RetryAfter",
    "Revoked",
    "Schedule",
    "ServerWarning",
    "SignalFailed",
    "Snooze",
    "State",
    "StepFailed",
    "Tls",
    "Tree",
    "Unavailable",
    "Update",
    "Why",
    "Worker",
    "submit_in_transaction",
    "submit_in_transaction_async",
]

# So that tracebacks and pickles use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
