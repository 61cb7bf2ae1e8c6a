"""What the package raises, and what a handler raises to say how its attempt ends."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, Literal, TypeAlias, get_args

import grpc  # type: ignore[import]

from ._values import JobInfo, to_delay

Scope: TypeAlias = Literal["job", "group", "kind"]
# In the order of SnoozeScope, which numbers them from 1.
SCOPES: tuple[Scope, ...] = get_args(Scope)


class Error(Exception):
    """The base of the errors that come from a server, or from the lack of one."""


class Unavailable(Error):
    """No server answered. A request that was under way may or may not have taken effect."""


class Refused(Error):
    """The server turned the request down. `code` names a gRPC status, as in "ALREADY_EXISTS"."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.code = code


class NotFound(Refused):
    """There is no such job or limit, or the finished job is no longer kept."""


class Overloaded(Refused):
    """A backlog is full, or a watcher fell too far behind. A later try may succeed."""


class JobFailed(Error):
    """The job that was waited for failed or was cancelled. `job` says which, and why."""

    def __init__(self, job: JobInfo) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        if self.job.status == "cancelled":
            return f"job {self.job.id} was cancelled"
        return f"job {self.job.id} failed: {self.job.error}"


class ServerWarning(UserWarning):
    """The server made a change, but doubts that it does what was meant."""


class Permanent(Exception):
    """Raised by a handler, it fails the job, whatever attempts are left."""


class CallFailed(Permanent):
    """A call's job failed or was refused. A later attempt would get the same answer."""


class ChildFailed(CallFailed):
    """A child that was waited for failed, was cancelled or was refused."""


class StepFailed(Permanent):
    """A step raised Permanent, used up its own attempts, or gave a value that cannot be kept."""


class ReceiveTimeout(Permanent, TimeoutError):
    """No signal came in time. That is recorded, so a later attempt would find the same."""


class SignalFailed(Permanent):
    """The job that a handler signalled has finished, is unknown or has too many unread signals."""


class Cancelled(Exception):
    """Tells a handler, once, that its job is being cancelled. It may run steps to undo its work."""


class RetryAfter(Exception):
    """Raised by a handler, it fails the attempt and says when to make the next one."""

    def __init__(self, delay: float | timedelta, error: str = "the handler asked to wait") -> None:
        super().__init__(delay, error)
        self.delay = to_delay(delay, "delay")

    def __str__(self) -> str:
        return str(self.args[1])


class Snooze(Exception):
    """Raised by a handler or a step, it puts the job off, and costs it no attempt.

    With the scope "group" or "kind", no other job of its group or its kind starts until then.
    """

    def __init__(self, delay: float | timedelta, scope: Scope = "job") -> None:
        if scope not in SCOPES:
            raise ValueError(f"{scope!r} is not a scope; they are {', '.join(SCOPES)}")
        super().__init__(delay, scope)
        self.delay = to_delay(delay, "delay")
        self.scope = scope

    def __str__(self) -> str:
        return f"the handler snoozed its {self.scope} for {self.delay.total_seconds():g} s"


class Revoked(BaseException):
    """Ends a plain handler's call when its outcome is no longer wanted.

    Like asyncio.CancelledError, it passes through `except Exception`.
    """


# Besides UNAVAILABLE, these are how gRPC reports a connection that broke under a call.
_BROKEN = {"UNAVAILABLE", "CANCELLED", "UNKNOWN"}
_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


def _error(code: str, message: str) -> Error:
    if code == "UNAVAILABLE":
        return Unavailable(message)
    kind = {"NOT_FOUND": NotFound, "RESOURCE_EXHAUSTED": Overloaded}.get(code, Refused)
    return kind(message, code)


def error_of_call(call: Any) -> Error:
    code, details = call.code().name, call.details() or ""
    # A proxy resets a call whose connection to the server it has lost or closed. Only gRPC's text
    # tells that from an internal error of the server's own.
    reset = code == "INTERNAL" and "RST_STREAM" in details
    return _error("UNAVAILABLE" if reset or code in _BROKEN else code, details or code)


def error_of_report(report: Any) -> Error:
    return _error(_CODE_NAMES.get(report.code, "UNKNOWN"), report.message)
