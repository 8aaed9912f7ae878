"""The folder of an export: written whole or not at all, and never over anything else."""

import contextlib
import errno
import json
import os
import pathlib
import shutil
from collections.abc import Iterator

from zoo.core import data, errors
from zoo.core.system import files, locks

MANIFEST = 'zoo_export.json'
_STAGE = '.zoo_export.partial'

Facts = dict[str, str | int | list[str]]


@contextlib.contextmanager
def Staged(output: str | os.PathLike[str], facts: Facts) -> Iterator[pathlib.Path]:
  """Yields a new folder, whose files take the place of `output`'s unless there is an exception.

  Its manifest holds `facts`, as they are by then, and the list of its files.
  """
  target = pathlib.Path(output).expanduser().resolve()
  RequireReplaceable(target)
  # A mount point cannot be renamed, nor filled by renaming from outside.
  is_fixed = target.is_dir() and (os.path.ismount(target) or not os.access(target.parent, os.W_OK))
  scratch = target / _STAGE if is_fixed else target.with_name(f'.{target.name}{_STAGE}')
  new, old = scratch / 'new', scratch / 'old'
  with files.Writing(target), _Scratch(scratch, target):
    new.mkdir()
    yield new
    (new / MANIFEST).write_text(json.dumps(facts | {'files': _Files(new)}, indent=1) + '\n')
    for path in (*new.rglob('*'), new):
      if path.is_file():
        shutil.copymode(new / MANIFEST, path)  # safetensors lets only the owner read its files.
      files.Sync(path)
    RequireReplaceable(target)
    if is_fixed:
      _MoveEntries(target, old)
      _MoveEntries(new, target)
    else:
      if target.exists():
        target.rename(old)
      new.rename(target)
  files.Sync(target if is_fixed else target.parent)


@contextlib.contextmanager
def _Scratch(scratch: pathlib.Path, target: pathlib.Path) -> Iterator[None]:
  """Holds `scratch` for this export alone. What an unfinished export left there is undone."""

  def Clear() -> None:
    if (scratch / 'old').exists() and not target.exists():
      (scratch / 'old').rename(target)
    for name in ('new', 'old'):
      shutil.rmtree(scratch / name, ignore_errors=True)

  scratch.mkdir(parents=True, exist_ok=True)
  with locks.Holding(scratch / 'lock', timeout=0) as is_held:
    if not is_held:
      raise errors.UserError(f'Another export is writing {target}.')
    Clear()
    try:
      yield
    except Exception as error:
      # Each format's library has its own error for a full disk, and not all of them say so.
      if not isinstance(error, errors.UserError) and _IsDiskFull(scratch, error):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(target)) from None
      raise
    finally:
      Clear()
      shutil.rmtree(scratch, ignore_errors=True)


def _IsDiskFull(folder: pathlib.Path, error: Exception) -> bool:
  causes = map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
  return any(cause in str(error) for cause in causes) or not shutil.disk_usage(folder).free


def _MoveEntries(source: pathlib.Path, target: pathlib.Path) -> None:
  target.mkdir(exist_ok=True)
  for path in sorted(source.iterdir(), key=lambda path: path.name == MANIFEST):
    if path.name not in (_STAGE, 'lost+found'):
      path.rename(target / path.name)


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
  if others := [
    name for name in _Files(target) if name not in ours and not name.startswith(_STAGE)
  ]:
    raise errors.BadValueError(
      f'{target} holds {others[0]}, which no export wrote, so it is left as it is. Give --output a '
      'new folder.'
    )
