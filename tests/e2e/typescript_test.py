"""Runs the tests in clients/typescript/test, which start servers of their own."""

import re

import pytest
import typescript
from harness import BINARY


@pytest.mark.parametrize(
    "file", sorted(p.name for p in typescript.package().glob("build/*.test.js"))
)
def test_file(gyre, file):
    words = ["--test-reporter=tap", typescript.package() / "build" / file]
    env = {"GYRE_BINARY": BINARY, "TMPDIR": str(gyre.folder)}
    result = typescript.spawn(gyre, "node", *words, env=env).finish(status=None)
    print(result.text)
    assert result.status == 0 and re.search(r"^# pass [1-9]", result.text, re.MULTILINE)
