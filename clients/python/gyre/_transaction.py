"""Submits a job through the application's own connection to PostgreSQL."""

from __future__ import annotations

import inspect
from typing import Any

from ._proto import Message
from ._tracing import Span, add_context, send_span
from ._values import JobSpec, optional_span, optional_time, spec_message, to_json, with_arguments_of

# Of gyre.submit's arguments. The metadata goes as text, past any codec that the connection has.
_TYPES = {
    "kind": "text",
    "payload": "bytea",
    "key": "text",
    "idempotency_key": "text",
    "delay": "interval",
    "at": "timestamptz",
    "priority": "integer",
    "max_attempts": "bigint",
    "timeout": "interval",
    "metadata": "text::jsonb",
    "group": "text",
    "debounce_key": "text",
    "debounce_window": "interval",
    "debounce_max_wait": "interval",
    "expire_after": "interval",
}


@with_arguments_of(JobSpec)
def submit_in_transaction(connection: Any, spec: JobSpec) -> None:
    """Makes a job if and only if the connection's transaction commits.

    `connection` is psycopg's, psycopg2's or Django's, to the database that has gyre's store. A job
    that breaks a limit raises that driver's DataError.
    """
    if _is_async(connection) or not hasattr(connection, "cursor"):
        raise TypeError(
            f"expected a connection of psycopg, psycopg2 or Django, not {type(connection).__name__}"
            ". For an asynchronous one, await submit_in_transaction_async"
        )
    job = spec_message(spec)
    with send_span(job.kind, job.key) as span, connection.cursor() as cursor:
        cursor.execute(*_statement(job, span, "%s"))


@with_arguments_of(JobSpec)
async def submit_in_transaction_async(connection: Any, spec: JobSpec) -> None:
    """submit_in_transaction, for psycopg's AsyncConnection or asyncpg's Connection."""
    if not _is_async(connection):
        raise TypeError(
            "expected psycopg's AsyncConnection or asyncpg's Connection, not"
            f" {type(connection).__name__}. For one that blocks, call submit_in_transaction"
        )
    job = spec_message(spec)
    with send_span(job.kind, job.key) as span:
        if hasattr(connection, "fetchval"):
            text, values = _statement(job, span, "${number}")
            await connection.execute(text, *values)
        else:
            await connection.execute(*_statement(job, span, "%s"))


def _is_async(connection: object) -> bool:
    # The connections of asyncpg's pool have plain functions that pass on to async ones.
    execute = getattr(connection, "execute", None)
    return hasattr(connection, "fetchval") or inspect.iscoroutinefunction(execute)


def _statement(job: Message, span: Span, placeholder: str) -> tuple[str, list[object]]:
    """The text and its parameters. No text of the caller's is in the former."""
    add_context(job.metadata, span.carrier())
    arguments = _arguments(job)
    named = (
        f'"{name}" => {placeholder.format(number=number)}::{_TYPES[name]}'
        for number, name in enumerate(arguments, 1)
    )
    return f"SELECT gyre.submit({', '.join(named)})", list(arguments.values())


def _arguments(job: Message) -> dict[str, object]:
    """Those that the job has."""
    texts = {name: getattr(job, name) for name in ("kind", "key", "idempotency_key", "group")}
    texts["debounce_key"] = job.debounce.key
    for name, text in (*texts.items(), ("metadata", "".join(map("".join, job.metadata.items())))):
        # PostgreSQL would refuse it too, but without its name, and spoil the transaction.
        if "\0" in text:
            raise ValueError(f"{name} has a NUL, which SQL text cannot hold")
    options = dict(
        texts,
        delay=optional_span(job, "delay"),
        at=optional_time(job, "at"),
        priority=job.priority or None,
        max_attempts=job.max_attempts or None,
        timeout=optional_span(job, "timeout"),
        metadata=to_json(dict(job.metadata)) if job.metadata else None,
        debounce_window=optional_span(job.debounce, "window"),
        debounce_max_wait=optional_span(job.debounce, "max_wait"),
        expire_after=optional_span(job, "expire_after"),
    )
    given = {name: value for name, value in options.items() if value not in (None, "")}
    return {"kind": job.kind, "payload": job.payload, **given}
