"""Checks the guarantees of docs/concepts.md against the history, and looks at nothing else.

A line's first word names the method that takes the rest. workloads.py and the two workers say how
each line comes about.
"""

import itertools
from array import array
from collections import Counter, defaultdict

# The limits that the workloads run under.
CONCURRENCY = 3
RATE = 50
BURST = 5
KEY_BACKLOG = 400
# What each round adds to a counter. They differ, so the totals show the order.
AMOUNTS = [1 + number * 7919 % 1009 for number in range(300)]


class Violation(Exception):
    pass


def require(holds, rule, what):
    if not holds:
        raise Violation(f"{rule}: {what}")


def numbers(text):
    return list(map(int, text.split(",")))


class Checker:
    def __init__(self):
        self.jobs = 0
        self.lines = Counter()
        # Each attempt at a ledger job makes up a token. For each key, those that committed.
        self.tokens = defaultdict(lambda: array("Q", [0]))
        # By key and number, tokens that were seen before a client had reported that job.
        self.early = defaultdict(list)
        self.last_event = {}
        self.totals = Counter()
        self.ids = defaultdict(lambda: array("Q"))
        self.entries = {}
        self.counters = {}

    def take(self, line):
        name, *words = line.split(" ")
        self.lines[name] += 1
        try:
            getattr(self, f"on_{name}")(*words)
        except Violation as violation:
            raise Violation(f"{violation}, in: {line[:500]}") from None

    def finish(self):
        """Every client has reported all of its jobs."""
        for (key, number), tokens in self.early.items():
            raise Violation(f"guarantee 1: {key} had {tokens} from job {number}, which nobody sent")

    def on_error(self, *words):
        raise Violation("a client got an error")

    def must_have_committed(self, key, number, token):
        tokens = self.tokens[key]
        if number >= len(tokens):
            self.early[key, number].append(token)
        else:
            require(tokens[number] == token, "guarantees 1 and 3", f"{tokens[number]} committed")

    def on_ran(self, key, number, attempt, state_number, state_token):
        require(int(state_number) == int(number) - 1, "guarantee 2", "a job ran out of turn")
        require(attempt == "1", "guarantee 6", "a healthy job lost an attempt")
        self.must_have_committed(key, int(state_number), int(state_token))

    def on_done(self, key, number, token, state_number, state_token):
        self.on_ran(key, number, "1", state_number, state_token)
        self.tokens[key].append(int(token))
        for seen in self.early.pop((key, int(number)), ()):
            self.must_have_committed(key, int(number), seen)
        self.jobs += 1

    def on_read(self, key, finished, number, token):
        require(int(number) >= int(finished), "guarantee 1", "a read went back in time")
        self.must_have_committed(key, int(number), int(token))

    def on_event(self, key, number, token):
        require(int(number) > self.last_event.get(key, 0), "guarantee 3", "an event came again")
        self.last_event[key] = int(number)
        self.must_have_committed(key, int(number), int(token))

    def on_mirror(self, key, state, number, token):
        require(int(state) == int(number) - 1, "guarantee 3", "a follow-up was lost or doubled")
        self.must_have_committed(key, int(number), int(token))

    def on_booking(self, key, state, number):
        require(number != "0", "transactions", "a job that was rolled back ran")
        require(int(state) == int(number) - 1, "transactions", "a job was lost or doubled")

    def on_settled(self, kind, key, state, sent):
        require(state == sent, "guarantee 3", "the jobs that ran are not those that committed")

    def on_repeated(self, first, same_payload, other_payload):
        require(same_payload == first, "guarantee 4", "an idempotency key made a second job")
        require(other_payload == "ALREADY_EXISTS", "guarantee 4", "a conflict was not refused")

    def on_counted(self, key, totals):
        seen = numbers(totals)
        expected = list(itertools.accumulate(AMOUNTS[: len(seen)], initial=self.totals[key]))[1:]
        require(seen == expected, "guarantees 1 to 3", f"the totals should start at {expected[0]}")
        self.totals[key] = expected[-1]
        self.jobs += len(expected)

    def on_kept(self, key, total):
        require(int(total) >= self.totals[key], "guarantee 1", f"it had been {self.totals[key]}")

    def on_plain(self, sender, number, job):
        ids, number = self.ids[sender], int(number)
        if number >= len(ids):
            ids.extend([0] * (number + 1000 - len(ids)))
        require(ids[number] in (0, int(job, 16)), "guarantee 4", f"it is also job {ids[number]:x}")
        ids[number] = int(job, 16)

    def on_plain_done(self, sender, first, *jobs):
        for number, job in enumerate(jobs, int(first)):
            self.on_plain(sender, number, job)
        self.jobs += len(jobs)

    def on_entry(self, lane, number, name, value):
        first = self.entries.setdefault((lane, number, name), value)
        require(value == first, "guarantee 3", f"a workflow also went on with {first}")

    def on_workflow(self, lane, number, reserve, child, call, signals, ship):
        for name, value in ("reserve", reserve), ("child", child), ("ship", ship):
            self.on_entry(lane, number, name, value)
        require(call == number, "guarantee 3", "a call was lost or doubled")
        require(signals == "ab", "guarantee 3", "a signal was lost or doubled")
        self.jobs += 1

    def on_narrow(self, starts, ends):
        """The attempts that committed, each of which had its lease from start to end."""
        changes = sorted([(at, 1) for at in numbers(starts)] + [(at, -1) for at in numbers(ends)])
        most = max(itertools.accumulate(change for _, change in changes))
        require(most <= CONCURRENCY, "concurrency", f"{most} jobs ran at once")
        self.jobs += len(changes) // 2

    def on_paced(self, sent_ns, starts):
        """A slow worker bunches starts, but no lease can begin before its job was sent."""
        for count, start_ns in enumerate(sorted(numbers(starts)), 1):
            allowed = BURST + RATE * ((start_ns - int(sent_ns)) / 1e9 + 0.02)
            require(count <= allowed, "rate", f"{count} jobs had started")
        self.jobs += count

    def on_backlog(self, accepted, listed):
        require(accepted == listed, "guarantee 1", "a backlog is not what was accepted")
        require(int(accepted) == KEY_BACKLOG, "guarantee 5", "a backlog missed its limit")

    def on_poison(self, *error):
        require("to blame 3 times" in " ".join(error), "guarantee 6", "a killer was not blamed")

    def on_counter(self, supervisor, series, value):
        before = self.counters.get((supervisor, series), 0)
        require(float(value) >= before, "guarantee 7", f"a counter fell from {before}")
        self.counters[supervisor, series] = float(value)
