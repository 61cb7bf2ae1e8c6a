"""The simulation finds nothing wrong with gyre, replays its seeds, and does find planted faults."""

import re
import subprocess

import pytest


def simulate(*words, program="simulate"):
    command = [f"tests/simulation/{program}", *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout


# It takes more seeds to be sure of these.
RARER = {
    "a cancelled child is revived",
    "a census comes after a later one",
    "a child is begun afresh",
    "a child is cancelled before it has an id",
    "a job comes after its sender has had the answer",
    "a job that is sent again has been deleted",
    "a rate is held by a slow flush",
    "an outbox sends a message again",
    "room is kept for a job under two limits",
}

# Each of these has failed on some build.
ONCE_FAILED = [25, 112, 3400, 9629, 12544, 14219, 16854, 18204, 18800, 20653, 41038]


def digests(output):
    return re.findall(r"^seed \d+ passed: (\w+)$", output, re.M)


def test_200_seeds_keep_the_guarantees_and_reach_the_rare_paths():
    output = simulate(0, 200)
    assert len(digests(output)) == 200, output[-2000:]
    paths = {path: int(n) for n, path in re.findall(r"^(\d+) seeds reached: (.*)$", output, re.M)}
    assert paths.keys() > RARER
    assert {path for path, seeds in paths.items() if seeds == 0} <= RARER


@pytest.mark.parametrize("seed", ONCE_FAILED)
def test_a_seed_that_once_failed(seed):
    assert digests(output := simulate(seed, 1)), output


def test_a_seed_replays_exactly():
    together = digests(simulate(0, 20))
    assert [digests(simulate(seed, 1, "--trace"))[0] for seed in range(20)] == together
    assert len(set(together)) == 20


@pytest.mark.parametrize(
    "program, flags, verdict",
    [
        ("simulate", ["--no-fence"], "guarantee|did not expire|revoked while it was in force"),
        ("without_attempt_check", [], "superseded|revoked while it was in force|ended twice"),
        ("without_deduplication", [], "the follow-ups of"),
        ("without_stop_grace", [], "beside an attempt that overran"),
        ("without_stream_fence", [], "guarantee 4"),
        ("without_lease_commit", [], "no client was told of|ran as|superseded"),
        ("without_step_fence", [], "workflow.*(superseded|ended twice)|got the answer"),
        ("without_ending_check", [], "an entry ended twice"),
        ("without_inbox_mark", [], "the inbox never emptied"),
        ("without_line_check", [], "repeats itself"),
        ("without_group_check", ["--flow-control"], "a job of another group"),
        ("with_silent_catch_up", [], "never (finished|answered|emptied|ended)"),
        ("with_refused_resend", [], "got: there is no job"),
        ("with_early_purge", [], "which is kept"),
        ("with_leaked_permit", ["--flow-control"], "a permit was lost|never finished|was wasted"),
        ("with_double_grant", ["--flow-control"], "a concurrency was exceeded"),
    ],
)
def test_a_safeguard_that_is_taken_out_is_missed(program, flags, verdict):
    *_, violation, advice = simulate(0, 1000, *flags, program=program).splitlines()
    assert re.search(verdict, violation)
    words = re.search(r"replay it with: simulate (.*)", advice)[1].split()
    assert simulate(*words, program=program).splitlines()[-2:] == [violation, advice]
