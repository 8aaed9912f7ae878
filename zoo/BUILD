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
    imported_as = "zoo",
    visibility = ["//visibility:public"],
    deps = [
        "//core",
        "//tasks",
    ],
)
