#!/usr/bin/env bash
# Bazel's way into pytest. Debian's Python modules are for /usr/bin/python3 alone.
export PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
export PYTHONPATH=$PWD/tests/e2e:$PWD/tests/deploy:$PWD/clients/python:$PWD/proto GYRE_UNDER_TEST=$PWD/gyre
exec /usr/bin/python3 -m pytest -p no:cacheprovider --tb=short --durations=3 \
  -o empty_parameter_set_mark=fail_at_collect \
  --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" -k "${TESTBRIDGE_TEST_ONLY-}" "$@"
