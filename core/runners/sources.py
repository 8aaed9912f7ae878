"""Weights that a run takes from elsewhere: warm starts, and frozen weights, which it pins.

A published model is pinned by the digest of its weights. Any other source may train on or be
deleted, so the weights are also copied, once, to the logdir's `frozen/`.
"""

import contextlib
import logging
import pathlib
import re
import shutil
from collections.abc import Mapping

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.base_model import BaseTask
from zoo.core.checkpoints import bundle, directory, restore
from zoo.core.config import tree
from zoo.core.graph import weights
from zoo.core.importing import frozen
from zoo.core.nn import freezing
from zoo.core.runners import config_changes
from zoo.core.runners.logdir import Logdir
from zoo.core.system import files
from zoo.core.training.optimizer_state import AverageName

_log = logging.getLogger(__name__)


def WarmStart(task: BaseTask) -> None:
  """Applies `train.init_from` and `train.init_from_checkpoint_rules`."""
  train, variables = task.params.train, weights.ByName(task.vars)
  if train.init_from:
    reader, added = _OpenWarmStart(train.init_from), freezing.AddedNames(task)
    base = {name: x for name, x in variables.items() if name in reader.shapes or name not in added}
    RestoreWeights(reader, base)
    _log.info('Started from all %d weights of %s.', len(base), reader.prefix)
  restore.ApplyRules(train.init_from_checkpoint_rules, variables)


def FollowWarmStart(task_params: hyperparams.Params) -> None:
  """Sets the params that must be as the run of `train.init_from` had them, unless overridden."""
  defaults, start = task_params.cls._AS_IN_WARM_START, task_params.train.init_from
  if not (defaults and start):
    return
  with contextlib.suppress(errors.NotFoundError):  # A new run will report that.
    saved = Logdir(directory.OpenPath(start).prefix.parent.parent).Config()
    values = config_changes.Leaves(saved)
    for name, default in defaults.items():
      if not tree.Entries(task_params)[name].origin.override:
        task_params.Set(**{name: values.get(f'task.{name}', default)})


def RestoreWeights(
  reader: bundle.Reader, variables: Mapping[str, tf.Variable], averaged: bool = False
) -> None:
  def Source(name: str) -> str:
    return AverageName(name) if averaged and AverageName(name) in reader.shapes else name

  restore.Restore(
    reader,
    {Source(name): var for name, var in variables.items()},
    lambda name: restore.IsWeight(name) and name not in variables,
  )


def CopyAssets(task_params: hyperparams.Params, logdir: Logdir) -> None:
  """Copies the vocabularies of the logdirs that a new run takes weights from."""
  readers = {
    logdir.assets / name: frozen.OpenSource(each)
    for name, each in FrozenModels(task_params).items()
    if each.source
  }
  if task_params.train.init_from:
    readers[logdir.assets] = _OpenWarmStart(task_params.train.init_from)
  for folder, reader in readers.items():
    for path in filter(pathlib.Path.is_file, frozen.AssetsBeside(reader).glob('*')):
      files.WriteWhole(folder / path.name, path.read_bytes())


def FrozenModels(task_params: hyperparams.Params) -> dict[str, tree.Tree]:
  """The params of each `Frozen` in a task's, by a name that suits a folder."""
  return {
    re.sub(r'\W+', '_', path): node
    for path, node in tree.Subtrees(task_params)
    if base_layer.IsLayerParams(node) and issubclass(node.cls, frozen.Frozen)
  }


def FreezesAny(task_params: hyperparams.Params) -> bool:
  nodes = (node for _, node in tree.Subtrees(task_params) if base_layer.IsLayerParams(node))
  return any(issubclass(node.cls, freezing.Freezer) for node in nodes)


def Pin(logdir: Logdir, task: BaseTask, is_new: bool) -> None:
  if is_new and logdir.frozen.Steps():  # Of a start that ended before its first checkpoint.
    shutil.rmtree(logdir.frozen.path)
  variables = freezing.Frozen(task)
  if variables and not logdir.frozen.Steps() and not _IsAllPublished(task):
    logdir.frozen.Save(0, variables, {})


def CheckFrozen(task: BaseTask, reader: bundle.Reader) -> None:
  if reader.state.get('frozen_digest', '') != freezing.Digest(task):
    raise errors.BadValueError(
      f'{reader.prefix} was trained over other frozen weights. Has their source, or task.lora, '
      'changed?'
    )


def _IsAllPublished(task: BaseTask) -> bool:
  """Whether every frozen weight is read from a published model."""
  train = task.params.train
  if train.init_from or train.init_from_checkpoint_rules:
    return False
  for freezer in base_layer.DescendantsOfType(task, freezing.Freezer):
    is_model = isinstance(freezer, frozen.Frozen)
    importer = frozen.ImporterOf(freezer.params.model if is_model else task.params)
    if importer is None or (is_model and freezer.params.source) or importer.source.is_logdir:
      return False
  return True


def _OpenWarmStart(path: str) -> bundle.Reader:
  try:
    return directory.OpenPath(path)
  except errors.NotFoundError as error:
    raise errors.NotFoundError(f'train.init_from: {error}') from None
