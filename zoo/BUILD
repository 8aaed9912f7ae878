load("//bazel:python.bzl", "py_library")

py_library(
    name = "zoo",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "core/**",
            "tasks/**",
        ],
    ),
    visibility = [
        "//:__pkg__",
        "//tests:__pkg__",
    ],
    deps = [
        "//core",
        "//tasks",
    ],
)
