"""Queues as the sides of rows: each stays up while the samples take turns."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager

import trial
from measure import Figure, Sample, shared
from queues import Queue
from trial import Figures

Start = Callable[[], AbstractContextManager[Queue]]


class Side:
    """A queue that starts at its first sample, and stays up for the rest. Rows share samples."""

    def __init__(self, stack: ExitStack, start: Start, warm_up: int, load: list[str]) -> None:
        self._stack = stack
        self._start = start
        self._warm_up = warm_up
        self._load = load
        self._queue: Queue | None = None
        self.reader = shared(self._take)

    def _take(self) -> Figures:
        if self._queue is None:
            self._queue = self._stack.enter_context(self._start())
            if self._warm_up:
                trial.run(self._queue, f"--jobs={self._warm_up}")
        return trial.run(self._queue, *self._load)


@contextmanager
def side_by_side(warm_up: int, load: list[str], **starts: Start) -> Iterator[dict[str, Side]]:
    with ExitStack() as stack:
        yield {name: Side(stack, start, warm_up, load) for name, start in starts.items()}


def read(
    sides: Mapping[str, Side], pick: Callable[[Figures], Figure], *names: str
) -> dict[str, Callable[[], Figure]]:
    return {name: sides[name].reader(pick) for name in names or sides}


def rate_of(figures: Figures) -> Sample:
    return Sample(figures.jobs_a_second, figures.costs)
