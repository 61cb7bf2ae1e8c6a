"""Ways of running a workflow that are only for tests."""

from __future__ import annotations

from ._branches import Ending
from ._proto import Message, pb
from ._replay import Replay
from ._routines import Pause, Routine

_WARM_SECONDS = 0.02


class Impatient(Replay):
    """It suspends a job that waits without keeping it warm, which would take a second each time."""

    def _ask_to_wait(self, wait: Message) -> Routine[Message]:
        answer = self._send(wait=wait)
        yield Pause(_WARM_SECONDS, answer)
        # A branch that is busy would have this one ask again and again.
        if not answer.done() and not self._several_branches:
            return pb.OperationResult(suspend=True)
        return (yield from self._accept((yield answer)))


class Killing(Impatient):
    """It gives the job back after each entry that it records, and after each wait that ends."""

    def recorded(self, result: Message | None) -> Routine[Message]:
        entry = yield from super().recorded(result)
        yield from self.branches.end(_killed())
        return entry

    def _ask_to_wait(self, wait: Message) -> Routine[Message]:
        result = yield from super()._ask_to_wait(wait)
        if result.entries:
            yield from self.branches.end(_killed())
        return result


def _killed() -> Ending:
    return Ending("the test kills the attempt after each entry", {"hand_back": pb.HandBack()})
