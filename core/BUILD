load("//bazel:python.bzl", "py_library")

py_library(
    name = "core",
    srcs = glob(["**/*.py"]),
    visibility = ["//visibility:public"],
)
