"""What the command does without a server: help, bad usage, bad input and absent servers."""

import socket

import pytest

COMMANDS = "serve submit get wait state status stalls scale reload bench version".split()
COMMANDS += "why limit group kind pause resume".split()
CLIENT_CALLS = [
    ["submit", "echo", "x"],
    ["submit", "--file", "-"],
    ["get", "0123456789abcdef"],
    ["wait", "0123456789abcdef"],
    ["state", "counter", "a"],
    ["status"],
    ["stalls"],
    ["scale", "2"],
    ["reload"],
    ["bench", "--dir", "."],
]
LIMIT = ["limit", "set", "api", "--kind", "mail"]
ID = "0123456789abcdef"
GOOD_LINE = b'{"kind":"echo"}\n'


@pytest.fixture
def refusal(gyre, nowhere):
    """Runs a command that must end with exit 2 before it looks for a server. Returns stderr."""

    def run(*args, **options):
        result = gyre.run(*args, status=2, env={"GYRE_SERVER": nowhere}, **options)
        assert result.stdout == b""
        return result.stderr

    return run


def test_version(gyre):
    version = gyre.run("version", "--json").json["version"]
    assert gyre.run("version").text == gyre.run("--version").text == f"gyre {version}\n"


def test_help_covers_every_command(gyre):
    overview = gyre.run("--help").text
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert f"Usage: gyre {command} " in gyre.run(command, "--help").text
    assert "\n  kernel " not in overview


@pytest.mark.parametrize(
    "args, cause",
    [
        ([], "name a command"),
        (["sumbit"], '"sumbit" is not a command'),
        (["submit"], "give a KIND or --file"),
        (["submit", "echo", "a", "b"], "gyre submit --help"),
        (["submit", "echo", "--dealy", "2s"], "--dealy"),
        (["submit", "echo", "--delay", "2"], '--delay: "2" is not a duration'),
        (["submit", "echo", "--delay", ""], "--delay"),
        (["submit", "echo", "--delay", "2s", "--at", "2030-01-01T00:00:00Z"], "excludes"),
        (["submit", "echo", "--at", "2030-01-01"], "RFC 3339"),
        (["submit", "echo", "--priority", "-101"], "from -100 to 100"),
        (["submit", "echo", "--max-attempts", "0"], "unlimited"),
        (["submit", "echo", "--timeout", "0"], "more than 0"),
        (["submit", "echo", "--metadata", "trace"], "NAME=VALUE"),
        (["submit", "echo", "--metadata", b"trace=\xff"], "not UTF-8"),
        (["submit", "--priority", "1", "--file", "-"], "excludes --priority"),
        (["list", "--limit", "-1"], "--limit"),
        (["watch", "room"], "KEY is required"),
        (["signal", ID], "gyre signal ID NAME"),
        (["signal", ID, ""], "name cannot be empty"),
        (["signal", ID, "é" * 129], "name has 258 bytes, over the limit of 256"),
        (["signal", ID, b"\xff"], "not UTF-8"),
        (["signal", ID, "go", "--idempotency-key", "k" * 513], "over the limit of 512"),
        (["signal", ID, "go", "--idempotency-key", ""], "is empty"),
        (["signal", "", "go"], "either a job's id, or a kind and a key"),
        (["signal", "--kind", "order", "go"], "--kind requires --key"),
        (["signal", "--kind", "order", "--key", "k"], "--key KEY NAME"),
        (["signal", "--kind", "order", "--key", "k", ID, "go", "payload"], "--key KEY NAME"),
        (["signal", "--kind", "two words", "--key", "k", "go"], "1 to 64 characters"),
        (["history"], "ID is required"),
        (["tree", b"\xff"], "not UTF-8"),
        (["rewind", ID], "--to or --position"),
        (["rewind", ID, "--to", ""], "is empty"),
        (["rewind", ID, "--to", b"\xff"], "not UTF-8"),
        (["rewind", ID, "--to", "a", "--position", "0"], "excludes"),
        (["rewind", ID, "--position", "-1"], "--position"),
        (["retry", "--status", "waiting"], "a job that is waiting cannot be retried"),
        (["backup"], "DIR is required"),
        (["submit", "echo", "--key"], "--key"),
        (["submit", "echo", "--file", "-"], "excludes"),
        (["submit", "--key", "a", "--file", "-"], "excludes"),
        (["submit", "--file", "absent.jsonl"], "absent.jsonl: No such file"),
        (["submit", "--file", "."], "Is a directory"),
        (["submit", "--file", ""], "No such file"),
        (["submit", ""], "1 to 64 characters"),
        (["submit", "two words"], 'kind "two words"'),
        (["submit", "k" * 65], "1 to 64 characters"),
        (["submit", "echo", "--key", "k" * 513], "key has 513 bytes, over the limit of 512"),
        (["submit", "echo", "--idempotency-key", "é" * 257], "idempotency key has 514 bytes"),
        (["submit", "echo", "--key", b"\xff"], "not UTF-8"),
        (["get"], "ID is required"),
        (["get", b"\xff"], "is not a job's id"),
        (["wait"], "ID is required"),
        (["state", "counter"], "KEY is required"),
        (["state", "counter", b"\xff"], "not UTF-8"),
        (["scale"], "N is required"),
        (["scale", "0"], "from 1 to 256"),
        (["scale", "257"], "from 1 to 256"),
        (["scale", "-1"], "from 1 to 256"),
        (["scale", "many"], "from 1 to 256"),
        (["status", "--server", "127.0.0.1"], "is not HOST:PORT"),
        (["status", "--server", "http://127.0.0.1:1"], "is not HOST:PORT"),
        (["status", "--server", "127.0.0.1:65536"], "is not HOST:PORT"),
        (["submit", "echo", "--group", "g" * 513], "group has 513 bytes, over the limit of 512"),
        (["submit", "--group", "g", "--file", "-"], "excludes --group"),
        (["submit", "echo", "--debounce", "d"], "--debounce requires --window"),
        (["submit", "echo", "--max-wait", "1s"], "--max-wait requires --debounce"),
        (["submit", "echo", "--debounce", "", "--window=1s"], "--debounce: is empty"),
        (["submit", "echo", "--debounce=d", "--window=0"], "--window: must be more than 0"),
        (["submit", "echo", "--debounce=d", "--window=2s", "--max-wait=1s"], "at least its window"),
        (["submit", "echo", "--debounce=d", "--window=1s", "--delay=1s"], "cannot have a delay"),
        (["submit", "echo", "--debounce=d", "--window=1s", "--idempotency-key=i"], "idempotency"),
        (["submit", "echo", "--expire-after=1s", "--delay=2s"], "would expire before"),
        (["schedule", "add", "s", "@daily", "echo", "--overlap=queue"], "not allow or skip"),
        (["why"], "ID is required"),
        (["why", b"\xff"], "is not a job's id"),
        (["limit"], "gyre limit --help"),
        (["limit", "set", "api", "--rate=1/s"], "--kind is required"),
        (LIMIT, "a concurrency, a rate or both"),
        ([*LIMIT, "--rate=0/s"], "a rate of 0"),
        ([*LIMIT, "--rate=20"], '"20" is not N/PERIOD'),
        ([*LIMIT, "--rate=20/sec"], '"sec" is not a period; write s, m, h, d or a duration'),
        ([*LIMIT, "--rate=20/0s"], "from 1 ms to 366 days"),
        ([*LIMIT, "--rate=0.5/s"], '"0.5" is not a whole number'),
        ([*LIMIT, "--rate=4294967297/s"], "too large"),
        ([*LIMIT, "--concurrency=0"], "the concurrency is 0"),
        ([*LIMIT, "--concurrency=-1"], '--concurrency: "-1"'),
        ([*LIMIT, "--concurrency=1", "--burst=2"], "a burst needs a rate"),
        ([*LIMIT, "--rate=1/s", "--group=g", "--each-group"], "excludes"),
        ([*LIMIT, "--rate=1/s", "--group", "g" * 513], "over the limit of 512"),
        ([*LIMIT, "--rate=1/s", "--kind=sms,"], 'the kind ""'),
        ([*LIMIT, "--rate=1/s", "--kind=mail"], "twice"),
        (["limit", "remove", b"\xff"], "1 to 64 characters"),
        (["group", "set", "g"], "--weight is required"),
        (["group", "set", "g", "--weight=1001"], "from 1 to 1000"),
        (["group", "set", b"\xff", "--weight=2"], "not UTF-8"),
        (["kind", "set", "mail"], "give a setting or --clear"),
        (["kind", "set", "mail", "--timeout=0"], "above 0"),
        (["kind", "set", "mail", "--backoff=5"], '--backoff: "5" is not a duration'),
        (["kind", "set", "mail", "--max-crashes=101"], "from 1 to 100"),
        # None of these may be taken for a pause of everything.
        (["pause", "mail"], "gyre pause --help"),
        (["pause", "--kind", ""], "is empty"),
        (["pause", "--kind=a,b"], "1 to 64 characters"),
        (["pause", "--kind=mail", "list"], "neither --kind nor --group"),
        (["bench", "--jobs", "0"], "--jobs"),
        (["bench", "--dir", "absent"], "see --dir"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_usage(refusal, args, cause):
    assert cause in refusal(*args)


@pytest.mark.parametrize(
    "content, cause",
    [
        (GOOD_LINE + b"\r\n" + b'{"kind":"echo",}', "line 3: not valid JSON at column 16"),
        (GOOD_LINE + b'{"kind":"echo","payload":"cut sh', "line 2: not valid JSON"),
        (b"[\n" + GOOD_LINE + b"]\n", "line 1: a job must be one JSON object"),
        (GOOD_LINE.decode().encode("utf-16"), "UTF-16"),
        (GOOD_LINE.decode().encode("utf-16-be"), "UTF-16"),
        ('{"kind":"echo","key":"é"}'.encode("latin-1"), "line 1: is not UTF-8"),
    ]
    + [
        (GOOD_LINE + b'{"kind":"echo","%s":1}' % name.encode(), f'line 2: unknown field "{name}"')
        for name in ("dealy", "max-attempts", "Key")
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_job_file(refusal, content, cause):
    assert cause in refusal("submit", "--file", "-", stdin=content)


def test_endless_input_is_refused(refusal):
    assert "line 1: is over the limit of 128 MiB" in refusal("submit", "--file", "/dev/zero")
    assert "over 64 MiB" in refusal("submit", "echo", "-", stdin=bytes(2**26 + 1))


def test_a_file_without_jobs_is_done(gyre, nowhere):
    assert gyre.run("submit", "--file", "-", "--server", nowhere, stdin=b"\n \n").stdout == b""


@pytest.mark.parametrize("args", CLIENT_CALLS, ids=" ".join)
def test_an_absent_server_fails_without_retries(gyre, nowhere, args):
    result = gyre.run(*args, "--server", nowhere, stdin=GOOD_LINE, status=3)
    assert result.stdout == b""
    [message] = result.stderr.splitlines()
    assert f"cannot reach {nowhere}: connection refused" in message
    assert "gyre serve" in message


def test_a_server_that_never_answers_is_given_up(gyre):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = "127.0.0.1:%d" % silent.getsockname()[1]
        assert "does not answer" in gyre.run("status", "--server", address, status=3).stderr


def test_the_flag_beats_the_variable(gyre, nowhere):
    assert nowhere in gyre.run("status", env={"GYRE_SERVER": nowhere}, status=3).stderr
    gyre.run("status", "--server", nowhere, env={"GYRE_SERVER": "nonsense"}, status=3)


def test_hostile_arguments_stay_text(refusal):
    hostile = "\x1b]0;title\x07\ngyre: forged"
    for args in (
        [hostile],
        ["submit", hostile],
        ["submit", "--file", hostile],
        ["status", hostile],
        ["status", "--server", hostile],
    ):
        [message] = refusal(*args).splitlines()
        assert r"\x1b]0;title\x07\ngyre: forged" in message
