"""Compiles a target's .cc files as one, which takes about a third of the time.

Most of a file's time goes on headers and templates that its neighbours have too. The price is that
two files of one target cannot have a private name in common.
"""

_JOIN = r"""
echo '#pragma GCC diagnostic ignored "-Wsubobject-linkage"' >$@
for file in $(SRCS); do echo "#line 1 \"$$file\""; cat $$file; done >>$@
"""

# GCC lets inlining grow a large file by only 40%, which would leave a hash table's probing, for one,
# to a call into Debian's Abseil. That is slower, and places entries by chance.
_INLINE = ["--param=inline-unit-growth=100"]

def _joined(name, srcs):
    native.genrule(
        name = name + "_source",
        srcs = [file for file in srcs if file.endswith(".cc")],
        outs = ["joined_{}.cc".format(name)],
        cmd = _JOIN,
        visibility = ["//tests:__subpackages__"],
    )
    return ["joined_{}.cc".format(name)] + [file for file in srcs if not file.endswith(".cc")]

def unity_library(name, srcs, **kwargs):
    """A cc_library."""
    native.cc_library(name = name, srcs = _joined(name, srcs), copts = _INLINE, **kwargs)

def unity_test(name, srcs, **kwargs):
    """A cc_test."""
    native.cc_test(name = name, srcs = _joined(name, srcs), **kwargs)
