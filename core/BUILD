load("//bazel:python.bzl", "py_library")

py_library(
    name = "core",
    srcs = glob(["**/*.py"]),
    imported_as = "zoo/core",
    visibility = ["//visibility:public"],
)
