"""Python rules that need nothing from Bazel's registry."""

load("@python_environment//:paths.bzl", "PYTHON")

_Flag = provider("A string given on Bazel's command line.", fields = ["value"])

string_flag = rule(
    implementation = lambda ctx: [_Flag(value = ctx.build_setting_value)],
    build_setting = config.string(flag = True),
)

_ATTRS = {
    "srcs": attr.label_list(allow_files = True),
    "data": attr.label_list(allow_files = True),
    "deps": attr.label_list(),
}

def _quote(text):
    return "'" + text.replace("'", "'\\''") + "'"

def _in_workspace(file):
    path = file.short_path
    return path.split("/", 2)[2] if path.startswith("../") else path

def _runfiles(ctx):
    """With `imported_as`, the files go to that folder of whichever workspace runs them."""
    own, folder = ctx.files.srcs + ctx.files.data, getattr(ctx.attr, "imported_as", "")
    if folder:
        start = len(ctx.label.package) + 1
        runfiles = ctx.runfiles(symlinks = {folder + "/" + _in_workspace(f)[start:]: f for f in own})
    else:
        runfiles = ctx.runfiles(own)
    return runfiles.merge_all([dep[DefaultInfo].default_runfiles for dep in ctx.attr.deps])

def _launcher(ctx, lines):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "\n".join([
        "#!/usr/bin/env bash",
        'cd "${TEST_SRCDIR:-$0.runfiles}"/' + _quote(ctx.workspace_name),
        'export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"',
    ] + lines + [""]), is_executable = True)
    return [DefaultInfo(executable = script, runfiles = _runfiles(ctx))]

def _py_binary(ctx):
    values = {flag.label.name: flag[_Flag].value for flag in ctx.attr.flags}
    flags = [_quote("--%s=%s" % pair) for pair in values.items() if pair[1]]
    target, workspace = ctx.label.name, []
    if ctx.label.workspace_name:
        # Another workspace runs it, and the models are in that one's sources.
        target = "@%s//%s:%s" % (ctx.label.workspace_name, ctx.label.package, target)
        workspace = ['export PYTHONPATH="$PYTHONPATH${BUILD_WORKSPACE_DIRECTORY:+:$BUILD_WORKSPACE_DIRECTORY}"']
    return _launcher(ctx, workspace + [
        'cd "${BUILD_WORKING_DIRECTORY:-$OLDPWD}"',
        "export ZOO_LAUNCHER=" + _quote("bazel run %s --" % target),
        'exec %s -P -m %s %s "$@"' % (_quote(PYTHON), ctx.attr.module, " ".join(flags)),
    ])

def _py_test(ctx):
    return _launcher(ctx, [
        " ".join([
            _quote(PYTHON),
            "-m pytest -p no:cacheprovider",
            '--junitxml="${XML_OUTPUT_FILE:-/dev/null}" -k "${TESTBRIDGE_TEST_ONLY:-}"',
        ] + [_quote(f.short_path) for f in ctx.files.srcs] + ['"$@"']),
        "status=$?",
        "# pytest exits with 5 when it selects nothing, as in a file whose tests are all slow.",
        "exit $((status == 5 ? 0 : status))",
    ])

py_library = rule(
    lambda ctx: [DefaultInfo(runfiles = _runfiles(ctx))],
    attrs = _ATTRS | {"imported_as": attr.string(doc = "Its path for Python, such as zoo/core.")},
)

py_binary = rule(
    _py_binary,
    attrs = _ATTRS | {
        "module": attr.string(mandatory = True),
        "flags": attr.label_list(providers = [_Flag], doc = "Each becomes --<name>=<value>."),
    },
    executable = True,
)

py_test = rule(_py_test, attrs = _ATTRS, test = True)
