"""What a WORKSPACE calls, ours or one that depends on ours."""

load(":environment.bzl", "python_environment")
load(":stand_ins.bzl", "stand_in")

def paramzoo_dependencies(lock = Label("//:requirements_lock.txt")):
    """Declares the Python environment, and empty rule sets where the workspace has no real ones.

    Args:
      lock: Every package to install, pinned. For packages of your own, extend a copy of ours.
    """
    python_environment(name = "python_environment", lock = lock)
    if not native.existing_rule("rules_cc"):
        stand_in(
            name = "rules_cc",
            file = "cc/defs.bzl",
            macros = ["cc_binary", "cc_library", "cc_toolchain", "cc_toolchain_suite"],
        )
    if not native.existing_rule("bazel_skylib"):
        stand_in(name = "bazel_skylib", file = "bzl_library.bzl", macros = ["bzl_library"])
