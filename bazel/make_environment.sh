#!/usr/bin/env bash
# Usage: make_environment.sh FOLDER LOCK_FILE [MORE TO INSTALL...]
# Makes a virtual environment, for ./run and for Bazel. $PYTHON chooses the interpreter.
set -euo pipefail
folder=$1 lock=$2 python=${PYTHON:-python3}
shift 2

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
  { echo "paramzoo needs Python 3.11 or later. Set PYTHON to such an interpreter." >&2; exit 1; }
if command -v uv > /dev/null && uv --version > /dev/null 2>&1; then
  uv venv --quiet --clear --python "$(command -v "$python")" "$folder"
  uv pip install --quiet --compile-bytecode --python "$folder/bin/python" --no-deps -r "$lock" "$@"
else
  "$python" -m venv --clear "$folder"
  "$folder/bin/python" -m pip install --quiet --no-deps -r "$lock" "$@"
fi
