"""Finding the run that a model, a logdir and some overrides name."""

import logging
import os
import pathlib
from collections.abc import Sequence

import attrs

from zoo import model_registry
from zoo.core import base_model_params, errors
from zoo.core.config.overrides import Override
from zoo.core.runners import config_changes, experiment, recipe_constants, sources
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run

_log = logging.getLogger(__name__)

Model = str | type[base_model_params.SingleTaskModelParams]
Folder = str | os.PathLike[str]


def Find(
  model: Model | None,
  logdir: Folder | None,
  overrides: Sequence[Override],
  data_dir: Folder | None,
  to_train: bool,
) -> Run:
  """The logdir's saved config with `overrides` on top, unless `model` is named `to_train` it."""
  if not (model or logdir):
    raise errors.BadValueError(
      'Give --model, or the --logdir of a run. --mode=list_models lists the models.'
    )
  key = model_registry.Key(model) if isinstance(model, type) else model
  folder = Logdir(logdir or pathlib.Path('runs', str(key)))
  saved = folder.ReadConfig()
  if saved is None and not model:
    raise errors.NotFoundError(
      f'{folder.path} holds no run and no checkpoint. Check --logdir, or give --model and train '
      'first.'
    )
  if saved and key and key != saved['model'] and not to_train:
    raise errors.BadValueError(
      f'{folder.path} holds a run of {saved["model"]}, not {key}. Leave out --model.'
    )
  if saved is None or (model and to_train):
    if saved and model and folder.checkpoints.Steps():
      found = _Registered(model, overrides, saved)
      found = _DespiteNewRecipe(found, model, saved, str(folder.config), overrides)
    else:
      found = _Registered(model or '', overrides)
  elif saved['rebuilds']:
    found = Experiment.FromJson(saved, str(folder.config)).With(overrides)
  else:
    earlier = experiment.SavedOverrides(saved, str(folder.config))
    found = _Registered(model or saved['model'], earlier, saved).With(overrides)
  if saved and model and not to_train:
    found = _WithNewDatasets(found, model)
  if not data_dir:
    return Run(found, folder, saved['data_dir'] if saved else '')
  if not any('data_dir' in each for each in found.datasets.values()):
    raise errors.BadValueError(
      f'--data_dir would have no effect: no input of {found.key} has a data_dir param.'
    )
  given = pathlib.Path(data_dir).expanduser()
  if not given.is_dir():
    raise errors.NotFoundError(f'There is no folder {given}. Check --data_dir.')
  return Run(found, folder, str(given.resolve()))


def _DespiteNewRecipe(
  found: Experiment, model: Model, saved: experiment.Saved, place: str, given: Sequence[Override]
) -> Experiment:
  """The saved config in place of `found`, if a recipe of ours no longer gives the run's model."""
  cls = model_registry.GetClass(model) if isinstance(model, str) else model
  if not (saved['rebuilds'] and saved['model'] == found.key and _IsOurs(cls)):
    return found
  stored = Experiment.FromJson(saved, place)
  if config_changes.Refused(stored.ToJson(), found) and config_changes.Refused(
    stored.ToJson(), _Registered(model, stored.overrides, saved)
  ):
    _log.info('%s has changed since this run began. The run keeps its saved config.', found.key)
    return stored.With([each for each in given if str(each) not in map(str, stored.overrides)])
  return found


def _IsOurs(cls: type[base_model_params.SingleTaskModelParams]) -> bool:
  return cls.__module__.startswith('zoo.')


def _WithNewDatasets(found: Experiment, model: Model) -> Experiment:
  """Adds the data sets that the class has gained since the run was saved."""
  cls = model_registry.GetClass(model) if isinstance(model, str) else model
  return attrs.evolve(found, datasets=cls().GetAllDatasetParams() | found.datasets)


def _Registered(
  model: Model, overrides: Sequence[Override], saved: experiment.Saved | None = None
) -> Experiment:
  """With the `saved` config of a run, the built-in recipes are as they were when it began."""
  cls = model_registry.GetClass(model) if isinstance(model, str) else model
  key = model if isinstance(model, str) else model_registry.Key(cls)
  version = experiment.RecipeVersion(saved) if saved else recipe_constants.VERSION
  found = Experiment.FromModel(key, recipe_constants.AsOfVersion(cls, version), overrides)
  sources.FollowWarmStart(found.task)
  return attrs.evolve(found, recipe_version=version)
