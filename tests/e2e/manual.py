"""Follows a page of the manual as a reader would: saves its files, and types its commands."""

import os
import re
import select
import sys
import time

from harness import BINARY, PATIENCE

BLOCK = re.compile(r"(?:[Ss]ave [^`]*as `([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.M | re.S)
ONLY_LOOKS = re.compile(r"gyre (errors|history|list|stalls|tree|why)\b")
JOB_ID = re.compile(r"\b[0-9a-f]{16}\b")
TIME = re.compile(r"\b\d{4}-\S+Z\b")


def blocks_of(page):
    """For each block of code: the name to save it under, if any, its language and its text."""
    return BLOCK.findall(page)


def comparable(output):
    """Without its times, and with ids numbered so that equal ones stay equal."""
    ids = list(dict.fromkeys(JOB_ID.findall(output)))
    output = JOB_ID.sub(lambda found: f"ID{ids.index(found[0])}", TIME.sub("TIME", output))
    return "\n".join(re.sub(" +", " ", line).rstrip() for line in output.splitlines())


def matches(printed, shown):
    """A `…` stands for any part of a line."""
    return re.fullmatch(re.escape(comparable(shown)).replace("…", ".*"), comparable(printed))


class Shell:
    """One bash, which `start` starts with the name of its script.

    With `again`, a command that only looks is repeated until it shows what the page does, as a
    reader would who had typed it too early.
    """

    def __init__(self, folder, start, again=True):
        self.folder, self.again = folder, again
        os.mkfifo(keys := self.folder / "keys")
        self.bash = start(keys)
        self.keys = open(keys, "w", buffering=1)
        self.printed = self.shown = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.bash.kill()
        self.keys.close()

    def type(self, command):
        """Returns its stdout. One that is to fail needs `; echo $?` after it."""
        screen = self.folder / "screen"
        self.keys.write(f"{{ {command}\n}} >{screen}; echo $?\n")
        assert select.select([self.bash.stdout], [], [], PATIENCE)[0], f"{command} never ended"
        assert self.bash.readline() == b"0\n", f"{command} failed"
        printed = "" if command.endswith("&") else screen.read_text()
        # What it has left in the background goes on writing to the old file.
        screen.unlink()
        return printed.removesuffix("\n") + "\n" if printed else ""

    def expect(self, command, shown):
        patient = self.again and ONLY_LOOKS.match(command)
        deadline = time.monotonic() + (PATIENCE if patient else 0)
        self.shown += shown
        while not matches(self.printed + (printed := self.type(command)), self.shown):
            assert time.monotonic() < deadline, f"$ {command}\n{printed}"
            time.sleep(0.1)
        self.printed += printed

    def follow(self, page):
        """Other blocks, such as the `sh` that starts the server, are left to the test."""
        blocks = blocks_of(page)
        assert any(language == "console" for _, language, _ in blocks)
        for name, language, text in blocks:
            if name:
                (self.folder / name).write_text(text)
            elif language == "console":
                for exchange in re.split(r"^\$ ", text, flags=re.M)[1:]:
                    self.expect(*exchange.split("\n", 1))


def shell_for(server, again=True, **env):
    """In it, `gyre` and `python3` are those under test."""
    gyre, programs = server.gyre, server.gyre.folder / "bin"
    programs.mkdir()
    (programs / "gyre").symlink_to(BINARY)
    (programs / "python3").symlink_to(sys.executable)
    env.update(GYRE_SERVER=server.address, PATH=f"{programs}:{gyre.env['PATH']}")
    return Shell(gyre.folder, lambda keys: gyre.spawn(keys, program="bash", env=env), again)


def follow(page, server, **options):
    with shell_for(server, **options) as shell:
        shell.follow(page)
