"""The checker passes a sound history in any order of its files, and notices each kind of lie."""

import itertools

import pytest
from checker import AMOUNTS, Checker, Violation

FIRST, SECOND = itertools.islice(itertools.accumulate(AMOUNTS), 2)

CLIENT = f"""\
done k 1 11 0 0
done k 2 22 1 11
read k 2 2 22
event k 1 11
settled mirror k 2 2
repeated a1 a1 ALREADY_EXISTS
counted c {FIRST},{SECOND}
kept c {SECOND}
plain_done p 1 a1 a2
workflow w 1 5 b1 1 ab 6
narrow 0,0,0,20 9,9,9,29
paced 0 1,1,1,1,1,20000000
backlog 400 400
poison it was to blame 3 times
counter n jobs_total 1
counter n jobs_total 2"""

WORKER = """\
ran k 1 1 0 0
ran k 2 1 1 11
mirror k 0 1 11
mirror k 1 2 22
booking b 0 1
plain p 2 a2
entry w 1 reserve 5"""


def check(*files):
    checker = Checker()
    for line in "\n".join(files).splitlines():
        checker.take(line)
    checker.finish()
    return checker.jobs


def test_a_sound_history_passes():
    assert check(CLIENT, WORKER) == check(WORKER, CLIENT) == 17


@pytest.mark.parametrize(
    "lie, verdict",
    [
        ("ran k 2 1 1 99", "11 committed"),
        ("ran k 2 1 0 0", "out of turn"),
        ("ran k 2 2 1 11", "lost an attempt"),
        ("ran k 4 1 3 33", "nobody sent"),
        ("done k 3 33 2 99", "22 committed"),
        ("read k 2 1 11", "back in time"),
        ("event k 1 11", "came again"),
        ("event k 2 99", "22 committed"),
        ("mirror k 2 2 22", "lost or doubled"),
        ("mirror k 1 2 99", "22 committed"),
        ("booking b 1 0", "rolled back"),
        ("booking b 1 3", "lost or doubled"),
        ("settled booking b 1 2", "not those that committed"),
        ("repeated a1 a2 ALREADY_EXISTS", "second job"),
        ("repeated a1 a1 a3", "not refused"),
        (f"counted c {FIRST}", "totals should start"),
        (f"kept c {FIRST}", "it had been"),
        ("plain p 2 a3", "also job"),
        ("plain_done p 1 a1 a3", "also job"),
        ("entry w 1 child b2", "also went on"),
        ("workflow w 2 5 b2 3 ab 6", "a call"),
        ("workflow w 2 5 b2 2 aa 6", "a signal"),
        ("narrow 0,0,0,8 9,9,9,29", "4 jobs ran at once"),
        ("paced 0 1,1,1,1,1,1,1", "7 jobs had started"),
        ("backlog 401 401", "missed its limit"),
        ("backlog 400 399", "not what was accepted"),
        ("poison it timed out", "not blamed"),
        ("counter n jobs_total 0", "a counter fell"),
        ("error NotFound()", "got an error"),
    ],
)
def test_a_lie_is_noticed(lie, verdict):
    for files in (CLIENT, WORKER, lie), (WORKER, CLIENT, lie):
        with pytest.raises(Violation, match=verdict):
            check(*files)


def test_a_lie_is_noticed_when_the_truth_comes_later():
    with pytest.raises(Violation, match="11 committed"):
        check("ran k 2 1 1 99", CLIENT)
