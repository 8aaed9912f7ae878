"""The repository rule that builds the Python environment from the lock file."""

def _python_environment(ctx):
    result = ctx.execute(
        [ctx.path(ctx.attr._script), ctx.path("venv"), ctx.path(ctx.attr.lock)],
        timeout = 3600,
    )
    if result.return_code:
        fail("Cannot make the Python environment:\n" + result.stderr)
    ctx.file("BUILD", "")
    ctx.file("paths.bzl", "PYTHON = %r\n" % str(ctx.path("venv/bin/python")))

python_environment = repository_rule(
    implementation = _python_environment,
    attrs = {
        "lock": attr.label(mandatory = True),
        "_script": attr.label(default = "//bazel:make_environment.sh"),
    },
    environ = ["PYTHON"],
)
