load("@paramzoo//bazel:python.bzl", "py_library", "py_test")

py_library(
    name = "layers",
    srcs = ["layers.py"],
    deps = ["@paramzoo//zoo"],
)

py_test(
    name = "layers_test",
    srcs = ["layers_test.py"],
    deps = [":layers"],
)
