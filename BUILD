load("//bazel:python.bzl", "py_binary", "string_flag")

exports_files(["pyproject.toml"])

# .bazelrc makes --model an alias of this, so that `bazel run trainer --model=KEY` works.
string_flag(
    name = "model",
    build_setting_default = "",
    visibility = ["//visibility:public"],
)

py_binary(
    name = "trainer",
    flags = [":model"],
    module = "zoo.trainer",
    visibility = ["//visibility:public"],
    deps = ["//zoo"],
)
