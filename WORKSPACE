workspace(name = "paramzoo")

load("//bazel:environment.bzl", "python_environment")
load("//bazel:stand_ins.bzl", "stand_in")

python_environment(
    name = "python_environment",
    lock = "//:requirements_lock.txt",
)

stand_in(
    name = "rules_cc",
    file = "cc/defs.bzl",
    macros = [
        "cc_binary",
        "cc_library",
        "cc_toolchain",
        "cc_toolchain_suite",
    ],
)

stand_in(
    name = "bazel_skylib",
    file = "bzl_library.bzl",
    macros = ["bzl_library"],
)
