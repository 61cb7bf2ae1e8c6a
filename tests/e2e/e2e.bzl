"""Runs a pytest file against the real binary."""

def e2e_test(name, data = [], tags = [], size = "small", sanitized = False, **kwargs):
    """Runs NAME.py. `--test_filter` takes what pytest's -k does.

    tools/sanitize repeats it under ASan only if it is `sanitized`: there each command takes a second
    to start, and the whole suite would take most of an hour.
    """
    native.sh_test(
        name = name,
        srcs = ["//tests/e2e:pytest.sh"],
        args = ["$(location {}.py)".format(name)],
        data = data + [name + ".py", "//tests/e2e:harness"],
        size = size,
        tags = tags + ["grpc"] + ([] if sanitized else ["unsanitized"]),
        **kwargs
    )
