"""Loading pretrained models as ordinary tasks, and adding model types of your own."""

import functools
import importlib.metadata
import os
from typing import TypeVar, cast

from zoo import _runs
from zoo.core import base_layer, base_model, codec_task, errors, hyperparams
from zoo.core.config import overrides as overrides_lib
from zoo.core.importing.configs import Config
from zoo.core.importing.engine import HubModel, Importer, Instantiate, Layout, Report
from zoo.core.importing.frozen import Frozen
from zoo.core.importing.readers import Safetensors
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Source
from zoo.core.importing.stacks import (
  AttentionNames,
  FeedForwardNames,
  LinearRules,
  NormRules,
  StackNames,
  StackRules,
  Style,
)
from zoo.core.runners.experiment import Experiment
from zoo.core.system import progress

__all__ = [
  'AttentionNames',
  'Config',
  'FeedForwardNames',
  'Frozen',
  'HubModel',
  'Importer',
  'Instantiate',
  'Layout',
  'LinearRules',
  'Load',
  'NormRules',
  'RegisterImporter',
  'Report',
  'Rule',
  'Safetensors',
  'Source',
  'StackNames',
  'StackRules',
  'Style',
  'TaskParams',
  'WithTeacher',
]

_ImporterClass = TypeVar('_ImporterClass', bound=type[Importer])
_ENTRY_POINTS = 'paramzoo.importers'
_FAMILIES = ('bart', 't5', 'bert', 'lm', 'image', 'asr.whisper', 'asr.wav2vec2')
_REGISTERED: list[type[Importer]] = []


def RegisterImporter(cls: _ImporterClass) -> _ImporterClass:
  """Registers an `Importer`, which is then tried before the built-in ones, as a class decorator.

  `Load`, `zoo.Predictor` and `--format=huggingface` all use it.
  """
  if not (isinstance(cls, type) and issubclass(cls, Importer)):
    raise TypeError(f'{cls!r} is not a subclass of pretrained.Importer.')
  _REGISTERED.insert(0, cls)
  return cls


def TaskParams(
  name_or_folder: str | os.PathLike[str], overrides: overrides_lib.Overrides = None
) -> hyperparams.Params:
  """Returns the params of the task that suits a pretrained model, without loading its weights.

  Args:
    name_or_folder: A name on the Hugging Face hub, or a checkpoint's folder. Its files tell its
      format and its family.
    overrides: Changes to the params, such as `task.fprop_dtype:bfloat16`.

  Raises:
    errors.NotSupportedError: No importer knows the model's type.
  """
  source, importers = Source(name_or_folder), _Importers()
  for importer in importers:
    if (p := importer.TaskFor(source)) is not None:
      p.pretrained = importer.Params().Set(source=source.name)
      experiment = Experiment(base_model.SingleTaskModel.Params(p), {})
      return experiment.Configured(overrides_lib.Parse(overrides)).task
  kind = source.Json('config.json').get('model_type')
  what = f'is a {kind} model' if kind else 'holds no model that can be recognized'
  known = sorted({name for importer in importers for name in importer.MODEL_TYPES})
  raise errors.NotSupportedError(
    f'{source.name} {what}. The model types that load are {", ".join(known)}. To add one, see '
    'docs/pretrained.md.'
  )


@progress.Doing('Loading the model')
def Load(
  name_or_folder: str | os.PathLike[str],
  overrides: overrides_lib.Overrides = None,
  *,
  eval_mode: bool = False,
) -> codec_task.CodecTask:
  """Loads a pretrained model as a task.

  Args:
    name_or_folder: A name on the Hugging Face hub, a checkpoint's folder, or the logdir of a run.
    overrides: Changes to the params, such as `task.fprop_dtype:bfloat16`.
    eval_mode: Keeps every layer in eval mode wherever it is called, so there is no dropout.

  Returns:
    The task with its weights. Unless it is from a logdir, its `import_report` lists the tensors
    that were mapped and ignored.

  Raises:
    errors.UserError: The model cannot be found, or its type or a key of its config is not
      supported.
  """
  if Source(name_or_folder).is_logdir:
    run = _runs.Find(None, name_or_folder, overrides_lib.Parse(overrides), None, to_train=False)
    task = cast(codec_task.CodecTask, run.LoadTask())
  else:
    p = TaskParams(name_or_folder, overrides)
    task, report = p.pretrained.Instantiate().Load(p)
    task.import_report = report
  if eval_mode:
    base_layer._KeepInEvalMode(task)
  return task


def WithTeacher(student: hyperparams.Params, source: str | os.PathLike[str]) -> hyperparams.Params:
  """Makes a task learn from a teacher's logits, and gives it the teacher's codec and vocabulary.

  Args:
    student: The params of a task of the teacher's kind. They are changed in place.
    source: The teacher: a logdir, a name on the Hugging Face hub, or a checkpoint's folder.

  Returns:
    `student`, whose `distillation` has the `weight` and the `temperature`.

  Raises:
    errors.BadValueError: The student and the teacher have codecs of different classes.
  """
  if Source(source).is_logdir:
    run = _runs.Find(None, os.path.abspath(source), [], None, to_train=False)
    chosen, teacher = run.ChooseCheckpoint(), run.experiment.task.Copy().Set(distillation=None)
    place = chosen.prefix if chosen and teacher.eval.weights != 'newest' else run.logdir.path
    frozen = Frozen.Params().Set(source=str(place))
    codec = teacher.codec.Copy()
    for asset in run.Outline().codec.assets:
      name = asset.params.name
      if name in codec and (kept := run.logdir.AssetPath(name, type(asset))).exists():
        codec.Get(name).path = str(kept)
  else:
    teacher, frozen = TaskParams(source), Frozen.Params()
    codec = teacher.codec.Copy()
  if student.codec.cls is not codec.cls:
    raise errors.BadValueError(
      f'The student reads with a {student.codec.cls.__name__}, but {source} with a '
      f'{codec.cls.__name__}. To learn from logits, both must do the same job.'
    )
  if 'vocab_size' in student and 'vocab_size' in teacher:
    student.vocab_size = teacher.vocab_size
  distillation = codec_task.Distillation.Params().Set(teacher=frozen.Set(model=teacher))
  return student.Set(codec=codec, distillation=distillation)


def Describe(task: base_model.BaseTask) -> HubModel:
  """What `--format=huggingface` writes for a task: the way back from `Load`."""
  own = getattr(task.params, 'pretrained', None)
  for importer in _Importers() if own is None else [own.cls, *_Importers()]:
    if model := importer.Describe(task):
      return model
  raise errors.NotSupportedError(
    f'--format=huggingface has no form for this {type(task).__name__}. Leave out --format for a '
    'SavedModel.'
  )


def _Importers() -> list[type[Importer]]:
  """The newest registered first, then those of installed packages, then our own."""
  installed = _Installed()
  ours = [importlib.import_module(f'zoo.tasks.{name}.importer').Importer for name in _FAMILIES]
  return [*_REGISTERED, *installed, *ours]


@functools.cache
def _Installed() -> list[type[Importer]]:
  found = []
  for entry in importlib.metadata.entry_points(group=_ENTRY_POINTS):
    what = f'The entry point {entry.name} = {entry.value}, of {_ENTRY_POINTS},'
    try:
      found.append(entry.load())
    except (ImportError, AttributeError) as error:
      raise errors.BadValueError(f'{what} cannot be loaded: {error}') from None
    if not (isinstance(found[-1], type) and issubclass(found[-1], Importer)):
      raise errors.BadValueError(f'{what} is not a subclass of pretrained.Importer.')
  return found
