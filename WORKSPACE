workspace(name = "paramzoo")

load("//bazel:workspace.bzl", "paramzoo_dependencies")

paramzoo_dependencies()
