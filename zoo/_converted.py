"""Models for the ctranslate2 engine. Each is converted once, and then opens without TensorFlow."""

import functools
import json
import pathlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from zoo.core import errors
from zoo.core.config import code_digest, json_form, tree
from zoo.core.config.overrides import Override
from zoo.core.exporting.ctranslate2_engine import Engine, Plan
from zoo.core.importing.source import ADAPTER_CONFIG, Source
from zoo.core.system import cache, files, progress

if TYPE_CHECKING:
  from zoo.core.base_model import BaseTask

_KIND, _WHOLE = 'engines', 'whole'
MODEL_FOLDERS = ('control', 'train', 'average', 'frozen')


class Wanted(NamedTuple):
  """A model as a user names it.

  Attributes:
    name: A registry key, a hub name or a folder; empty if the logdir says all.
    logdir: Where its run is, or would be.
    overrides: All of them, the short forms included.
    quantization: Of the converted weights.
  """

  name: str
  logdir: pathlib.Path
  overrides: Sequence[Override]
  quantization: str


def Open(wanted: Wanted, load: Callable[[], 'BaseTask'], is_ours: bool) -> Engine:
  """The engine. It calls `load` only if the cache lacks the model or these overrides.

  Args:
    wanted: The model.
    load: Gives its task.
    is_ours: False if a class of the user's defines it, which may have been edited since.
  """
  if wanted.quantization not in ('float32', 'int8'):
    raise errors.BadValueError(f'quantization is float32 or int8, not {wanted.quantization!r}.')
  load = functools.cache(load)
  remembered = cache.Remembered if is_ours else lambda kind, key, make: make()
  key = files.Digest(
    code_digest.OfParamzoo(),
    errors.ImportExtra('ctranslate2', 'export').__version__,
    str(pathlib.Path.cwd()),
    wanted.name,
    wanted.quantization,
    *map(str, wanted.overrides),
    *(stamp for name in MODEL_FOLDERS for stamp in _Stamps(wanted.logdir / name)),
  )
  sources = json.loads(remembered('digests', key, lambda: _Sources(load(), wanted.logdir)))
  key = files.Digest(key, *(stamp for name in sources for stamp in _SourceStamps(name)))
  described = remembered('digests', key, lambda: _Describe(load(), wanted.quantization))
  model, codec_json, plan = json.loads(described)
  with cache.Holding(_KIND, model) as folder:
    if not (folder / _WHOLE).exists():
      _Convert(load(), folder, wanted.quantization)
    codec = tree.SetEverywhere(json_form.FromJson(codec_json), 'assets_dir', str(folder))
    return Engine(folder, codec.Instantiate(), Plan.FromJson(plan))


def _Stamps(folder: pathlib.Path) -> list[str]:
  return [files.Stamp(path) for path in sorted(folder.rglob('*')) if path.is_file()]


def _SourceStamps(name: str) -> list[str]:
  source = Source(name)
  of_base = [] if source.base is None else _SourceStamps(source.base.name)
  if source.path is None:  # A file's path holds the commit.
    return [str(source.Require(ADAPTER_CONFIG if of_base else 'config.json')), *of_base]
  return _Stamps(source.path if source.path.is_dir() else source.path.parent) + of_base


def _Sources(task: 'BaseTask', logdir: pathlib.Path) -> bytes:
  """The names of what its weights and its tokenizers come from, outside the logdir."""
  p, is_run = task.params, (logdir / 'control').is_dir()
  importer = getattr(p, 'pretrained', None)
  names = [p.eval.load_checkpoint_from, '' if is_run or not importer else importer.source]
  return json.dumps(list(filter(None, names))).encode()


def _Describe(task: 'BaseTask', quantization: str) -> bytes:
  """The name of the converted model, the codec's params and the plan."""
  from zoo.core.exporting import ctranslate2_model, ctranslate2_search  # They need TensorFlow.

  generating = ctranslate2_model.RequireGenerating(task, 'engine=ctranslate2')
  plan = ctranslate2_search.Plan(generating)
  if not json_form.Survives(task.params.codec):
    raise errors.NotSupportedError(
      'The ctranslate2 engine needs a task.codec that JSON can keep, which a lambda is not.'
    )
  model = ctranslate2_model.Digest(generating, quantization)
  return json.dumps([model, json_form.ToJson(task.params.codec), json.dumps(plan)]).encode()


@progress.Doing('Converting the model for CTranslate2, which happens once')
def _Convert(task: 'BaseTask', folder: pathlib.Path, quantization: str) -> None:
  from zoo.core.exporting import ctranslate2_model, export  # They need TensorFlow.

  plain = ctranslate2_model.RequireGenerating(export.Plain(task), 'engine=ctranslate2')
  ctranslate2_model.Write(plain, folder, quantization)
  for path in folder.iterdir():
    files.Sync(path)
  files.WriteWhole(folder / _WHOLE, '')
