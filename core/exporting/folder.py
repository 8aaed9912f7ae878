"""The folder of an export: written whole or not at all, and never over anything else."""

import contextlib
import json
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from zoo.core import data, errors
from zoo.core.system import files

MANIFEST = 'zoo_export.json'


@contextlib.contextmanager
def Staged(output: str | os.PathLike[str], facts: dict[str, Any]) -> Iterator[pathlib.Path]:
  """Yields a new folder, which takes the place of `output` unless there is an exception.

  Its manifest holds `facts`, as they are by then, and the list of its files.
  """
  target = pathlib.Path(output).expanduser().resolve()
  RequireReplaceable(target)
  with files.Writing(target.parent):
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f'.{target.name}.', dir=target.parent) as scratch:
      new, old = pathlib.Path(scratch, 'new'), pathlib.Path(scratch, 'old')
      new.mkdir()
      yield new
      (new / MANIFEST).write_text(json.dumps(facts | {'files': _Files(new)}, indent=1) + '\n')
      for path in (*new.rglob('*'), new):
        files.Sync(path)
      RequireReplaceable(target)
      try:
        if target.exists():
          target.rename(old)
        new.rename(target)
      finally:
        if old.exists() and not target.exists():
          shutil.move(old, target)
    files.Sync(target.parent)


def WriteAssets(codec: data.Codec, folder: pathlib.Path) -> None:
  """Copies a codec's tokenizers and labels, as a logdir keeps them."""
  for asset in codec.assets:
    if asset.is_ready:
      files.WriteWhole(folder / f'{asset.params.name}{asset.SUFFIX}', asset.content)


def _Files(folder: pathlib.Path) -> list[str]:
  return sorted(path.relative_to(folder).as_posix() for path in folder.rglob('*') if path.is_file())


def RequireReplaceable(output: str | os.PathLike[str]) -> None:
  """Raises if `output` holds any file that an export did not write."""
  target = pathlib.Path(output).expanduser()
  if target.is_file():
    raise errors.BadValueError(f'{target} is a file. Give --output a new folder.')
  try:
    ours = {MANIFEST, *json.loads((target / MANIFEST).read_bytes())['files']}
  except (OSError, ValueError, KeyError, TypeError):
    ours = set()
  if others := [name for name in _Files(target) if name not in ours]:
    raise errors.BadValueError(
      f'{target} holds {others[0]}, which no export wrote, so it is left as it is. Give --output a '
      'new folder.'
    )
