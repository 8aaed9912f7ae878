"""Bazel 7 loads two rule sets for its own tools. Nothing here uses them, so empty ones serve."""

def _stand_in(ctx):
    ctx.file(ctx.attr.file, "".join(["def %s(**kwargs):\n    pass\n" % name for name in ctx.attr.macros]))
    ctx.file(ctx.path(ctx.attr.file).dirname.get_child("BUILD"), "")

stand_in = repository_rule(_stand_in, attrs = {"file": attr.string(), "macros": attr.string_list()})
