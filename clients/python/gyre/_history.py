"""The entries that earlier attempts left, as far as they have been read and not yet matched."""

from __future__ import annotations

import hashlib
from collections import OrderedDict, defaultdict
from typing import TypeAlias

from ._futures import new_future
from ._proto import Message, pb

STEP, SLEEP, RECEIVE, FIRST, CHILD, CALL, SIGNAL, CANCEL = range(1, 9)
PENDING, SUCCEEDED, FAILED, CANCELLED = range(1, 5)

# A type, a name and an occurrence.
Identity: TypeAlias = tuple[int, str, int]


def digest_of(payload: bytes) -> bytes:
    return hashlib.sha256(payload).digest()[:16]


class ByTarget:
    """Entries of jobs that have no name, which are matched by kind, key and payload."""

    def __init__(self) -> None:
        # Each is in both: under its digest, and under None.
        self._unused: dict[tuple[str, str, bytes | None], OrderedDict[int, Message]]
        self._unused = defaultdict(OrderedDict)

    def add(self, entry: Message) -> None:
        for digest in entry.payload_digest, None:
            self._unused[entry.kind, entry.key, digest][entry.position] = entry

    def take(self, kind: str, key: str, digest: bytes | None) -> Message | None:
        """The first with that digest or, for None, with any."""
        if not (alike := self._unused.get((kind, key, digest))):
            return None
        entry = next(iter(alike.values()))
        for each in entry.payload_digest, None:
            del self._unused[kind, key, each][entry.position]
        return entry


class History:
    """It belongs to one attempt, whose lock guards it. An entry is forgotten once it is matched."""

    def __init__(self, state: Message | None, keep_calls: bool) -> None:
        state = state or pb.HistoryState()
        self.generation: int = state.generation
        self.full: bool = state.full
        self.cancelling: bool = state.cancelling
        self.cancelled_at: str = state.cancelled_at
        self.next_position = 0
        self.unnamed_children = ByTarget()
        # The server matches calls. These only tell a trace which of them are new.
        self.calls = ByTarget()
        # Those that the code must reach before it does anything new, by position.
        self.unreached: dict[Identity, Message] = {}
        self.all_reached = new_future()
        # What this attempt records comes after these, and is never read.
        self._length: int = state.entries
        self._named: dict[Identity, Message] = {}
        self._dropped: set[str] = set()
        self._keep_calls = keep_calls

    @property
    def is_read(self) -> bool:
        return self.next_position >= self._length

    def note(self, state: Message) -> None:
        """States may come out of order, and neither flag is ever taken back."""
        self.full |= state.full
        self.cancelling |= state.cancelling

    def add_page(self, entries: list[Message]) -> None:
        self.next_position = entries[-1].position + 1 if entries else self._length
        for shared in entries:
            if shared.position >= self._length or (shared.type == CALL and not self._keep_calls):
                continue
            entry = pb.Entry()
            entry.CopyFrom(shared)  # Or it would keep its whole page in memory.
            if entry.type == CALL:
                entry.ClearField("result")
                self.calls.add(entry)
                continue
            if not entry.name:
                self.unnamed_children.add(entry)
                continue
            identity = entry.type, entry.name, entry.occurrence
            self._named[identity] = entry
            if must_be_reached(entry) and entry.name not in self._dropped:
                self.unreached[identity] = entry
        self._tell_if_all_reached()

    def take(self, identity: Identity) -> Message | None:
        if self.unreached.pop(identity, None) is not None:
            self._tell_if_all_reached()
        return self._named.pop(identity, None)

    def drop(self, name: str) -> None:
        if name not in self._dropped:
            self._dropped.add(name)
            self.unreached = {key: each for key, each in self.unreached.items() if key[1] != name}
            self._tell_if_all_reached()

    def _tell_if_all_reached(self) -> None:
        if self.is_read and not self.unreached and not self.all_reached.done():
            self.all_reached.set_result(None)


def must_be_reached(entry: Message) -> bool:
    """A step that has only ever failed has left nothing to repeat or skip."""
    return bool(entry.name) and not (entry.type == STEP and entry.status == PENDING)
