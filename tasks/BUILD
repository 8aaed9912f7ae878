load("//bazel:python.bzl", "py_library")

py_library(
    name = "tasks",
    srcs = glob(["**/*.py"]),
    imported_as = "zoo/tasks",
    visibility = ["//zoo:__pkg__"],
    deps = ["//core"],
)
