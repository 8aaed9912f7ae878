"""A folder of checkpoints, kept whole through crashes.

A checkpoint is written in `.saving/`, synced, and moved out index last. It exists once its index
is in place. The `checkpoint` pointer is written for other tools; nothing here depends on it.
"""

import collections
import logging
import pathlib
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping

from zoo.core import errors
from zoo.core.checkpoints import bundle
from zoo.core.system import files
from zoo.core.system.json_value import Json

_log = logging.getLogger(__name__)
_NAME = re.compile(r'ckpt-(\d{8,})\.(index|meta|data-\d+-of-\d+)')


class Directory:
  """Only the holder of the logdir's lock may call `Save`, `CleanUp` and `Repair`."""

  def __init__(self, path: pathlib.Path) -> None:
    self.path = path
    self._saving, self._damaged = path / '.saving', path / 'damaged'

  def Steps(self) -> list[int]:
    """Oldest first."""
    return sorted(step for step, paths in self._Files().items() if paths[0].suffix == '.index')

  def Open(self, step: int) -> bundle.Reader:
    if step not in self.Steps():
      raise errors.NotFoundError(
        f'{self.path} has no checkpoint of step {step}. It has: {self.Steps()}.'
      )
    return bundle.Reader(self._Prefix(step)).Verified()

  def Newest(self) -> bundle.Reader | None:
    """The newest good checkpoint. It warns of damaged ones, and raises if there is no other."""
    problems = []
    for step in reversed(self.Steps()):
      try:
        return bundle.Reader(self._Prefix(step)).Verified()
      except bundle.DamagedError as error:
        if step in self.Steps():  # Else a trainer has just cleaned it up.
          _log.warning('%s. Trying the one before.', error)
          problems.append(error)
    if problems:
      raise self._AllBad()
    return None

  def Save(self, step: int, tensors: bundle.Tensors, state: Mapping[str, Json]) -> None:
    staged = self._saving / self._Prefix(step).name
    self._saving.mkdir(parents=True, exist_ok=True)
    try:
      bundle.Write(staged, step, tensors, state)
      for path in self._saving.iterdir():
        files.Sync(path)
      bundle.Reader(staged).Verified()
    except (OSError, bundle.DamagedError):
      shutil.rmtree(self._saving, ignore_errors=True)
      raise
    self._MoveIntoPlace()
    self._WritePointer()

  def CleanUp(self, newest: int, also: Collection[int] = ()) -> None:
    """Removes all but the `newest` checkpoints and those of the steps in `also`."""
    kept = {*self.Steps()[-newest:], *also}
    for step, paths in self._Files().items():
      if step not in kept:
        for path in paths:
          path.unlink()
    self._WritePointer()

  def Repair(self) -> bundle.Reader | None:
    """Returns the checkpoint to resume from, having set aside any that is newer but damaged."""
    kinds = [match[2] for path in self._saving.glob('*') if (match := _NAME.fullmatch(path.name))]
    if 'index' in kinds and not any(kind.startswith('data-00000') for kind in kinds):
      self._MoveIntoPlace()  # A crash came between the moves.
    shutil.rmtree(self._saving, ignore_errors=True)
    good = self.Newest()
    if good is None:
      if self._Files() or self._damaged.exists() or (self.path / 'checkpoint').exists():
        raise self._AllBad()
      return None
    for step, paths in self._Files().items():
      if step > good.step:
        self._damaged.mkdir(exist_ok=True)
        folder = pathlib.Path(tempfile.mkdtemp(prefix=f'{step}-', dir=self._damaged))
        _log.warning('The checkpoint of step %d is damaged. It is set aside in %s.', step, folder)
        for path in paths:
          path.rename(folder / path.name)
    self._WritePointer()
    return good

  def _AllBad(self) -> errors.UserError:
    return bundle.DamagedError(
      f'Every checkpoint in {self.path} is damaged or missing, and nothing was changed. Restore '
      'one from a backup, or use a new --logdir.'
    )

  def _Prefix(self, step: int) -> pathlib.Path:
    return self.path / f'ckpt-{step:08d}'

  def _Files(self) -> dict[int, list[pathlib.Path]]:
    """The files of each step, the index first."""
    found = collections.defaultdict(list)
    for path in sorted(self.path.glob('ckpt-*'), key=lambda path: path.suffix != '.index'):
      if match := _NAME.fullmatch(path.name):
        found[int(match[1])].append(path)
    return found

  def _MoveIntoPlace(self) -> None:
    for path in sorted(self._saving.iterdir()):  # The data files in order, and then the index.
      path.replace(self.path / path.name)
      files.Sync(self.path)
    self._saving.rmdir()

  def _WritePointer(self) -> None:
    names = [self._Prefix(step).name for step in self.Steps()]
    text = f'model_checkpoint_path: "{names[-1]}"\n' + ''.join(
      f'all_model_checkpoint_paths: "{name}"\n' for name in names
    )
    pointer = self.path / 'checkpoint'
    if not pointer.exists() or pointer.read_bytes() != text.encode():
      files.WriteWhole(pointer, text)


def OpenPath(path: str) -> bundle.Reader:
  """Opens a checkpoint by its prefix, or the newest one in a folder or a logdir."""
  place = pathlib.Path(path).expanduser()
  if pathlib.Path(f'{place}.index').exists() or (place.suffix == '.index' and place.exists()):
    return bundle.Reader(pathlib.Path(str(place).removesuffix('.index')))
  found = Directory(place / 'train' if (place / 'train').is_dir() else place).Newest()
  if found is None:
    raise errors.NotFoundError(f'There is no checkpoint at {path}.')
  return found
