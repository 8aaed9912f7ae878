load("//bazel:python.bzl", "py_library", "py_test")

py_library(
    name = "support",
    data = ["//:pyproject.toml"] + glob(
        ["**"],
        exclude = [
            "**/*_test.py",
            "**/__pycache__/**",
        ],
    ),
    deps = ["//zoo"],
)

# One target for each file, such as //tests:core/public_layers_test.
[
    py_test(
        name = path.removesuffix(".py"),
        timeout = "long",
        srcs = [path],
        deps = [":support"],
    )
    for path in glob(["**/*_test.py"])
]
