workspace(name = "gyre")

load("//tools/build:system_library.bzl", "system_library")

# Bazel 4 would download these three. Stand-ins keep the build offline.
[local_repository(
    name = name,
    path = "tools/build/stand_ins/" + name,
) for name in [
    "rules_cc",
    "rules_java",
    "remote_coverage_tools",
]]

# kernel/ is a library of its own, so it cannot see what only the server needs.
ABOVE_KERNEL = [
    "@//proto:__subpackages__",
    "@//services:__subpackages__",
    "@//tests:__subpackages__",
    "@//tools:__subpackages__",
]

system_library(
    name = "absl",
    modules = [
        "absl_flat_hash_map",
        "absl_flat_hash_set",
        "absl_random_random",
        "absl_statusor",
        "absl_str_format",
        "absl_strings",
        "absl_time",
    ],
    package = "libabsl-dev",
)

system_library(
    name = "openssl",
    modules = ["openssl"],
    package = "libssl-dev",
)

system_library(
    name = "gtest",
    modules = ["gmock_main"],
    package = "libgmock-dev",
)

system_library(
    name = "cli11",
    modules = ["CLI11"],
    package = "libcli11-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "grpc",
    modules = ["grpc++"],
    package = "libgrpc++-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "http_parser",
    libraries = ["http_parser"],
    package = "libhttp-parser-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "jemalloc",
    modules = ["jemalloc"],
    package = "libjemalloc-dev",
)

system_library(
    name = "json",
    modules = ["nlohmann_json"],
    package = "nlohmann-json3-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "libdw",
    modules = ["libdw"],
    package = "libdw-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "libpq",
    modules = ["libpq"],
    package = "libpq-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "prometheus",
    modules = ["prometheus-cpp-core"],
    package = "prometheus-cpp-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "protobuf",
    modules = ["protobuf"],
    package = "libprotobuf-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "spdlog",
    modules = ["spdlog"],
    package = "libspdlog-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "sqlite",
    modules = ["sqlite3"],
    package = "libsqlite3-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "systemd",
    modules = ["libsystemd"],
    package = "libsystemd-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "toml",
    modules = ["tomlplusplus"],
    package = "libtomlplusplus-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "uriparser",
    modules = ["liburiparser"],
    package = "liburiparser-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "utfcpp",
    headers = ["utf8.h"],
    package = "libutfcpp-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "xxhash",
    modules = ["libxxhash"],
    package = "libxxhash-dev",
    users = ABOVE_KERNEL,
)

system_library(
    name = "zlib",
    modules = ["zlib"],
    package = "zlib1g-dev",
    users = ABOVE_KERNEL,
)
