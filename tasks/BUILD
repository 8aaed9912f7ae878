load("//bazel:python.bzl", "py_library")

py_library(
    name = "tasks",
    srcs = glob(["**/*.py"]),
    visibility = ["//zoo:__pkg__"],
    deps = ["//core"],
)
