"""The commands in docs/flow-control.md, as they are written."""

from pathlib import Path

import pytest
from manual import follow

PAGE = Path("docs/flow-control.md").read_text()
SECTIONS = {part.partition("\n")[0]: part for part in PAGE.split("\n## ") if "```console" in part}


@pytest.mark.parametrize("title", SECTIONS)
def test_the_commands_print_what_is_shown(server, title):
    follow(SECTIONS[title], server, again=False)
