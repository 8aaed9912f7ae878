"""An experiment: a model's params with its overrides applied, as a logdir remembers it."""

import re
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import attrs

from zoo.core import base_layer, base_model, base_model_params, codec_task, errors, hyperparams
from zoo.core.config import finding, json_form, tree
from zoo.core.config import overrides as overrides_lib
from zoo.core.config.overrides import Override
from zoo.core.runners import recipe_constants
from zoo.core.system.json_value import Json
from zoo.core.training import options

FORMAT_VERSION = 1
_LIMIT_KEYS = {f'task.train.{name}': name for name in options.LIMITS}


class Saved(TypedDict):
  """The content of `control/params.json`."""

  format_version: int
  model: str
  overrides: list[list[str]]
  rebuilds: bool
  task: Json
  datasets: dict[str, Json]
  data_dir: str
  legacy_reading: NotRequired[bool]
  recipe_version: NotRequired[int]


@attrs.frozen
class Experiment:
  """What is to be trained, on what.

  Attributes:
    model: `SingleTaskModel` params, without an input.
    datasets: The input params of each data set.
    overrides: All that were applied, in order.
    recipe_version: That of the built-in recipes when the run began.
    not_for_train: The keys of overrides under `input` that only other data sets than Train took.
  """

  model: hyperparams.Params
  datasets: dict[str, hyperparams.Params]
  overrides: list[Override] = attrs.Factory(list)
  recipe_version: int = recipe_constants.VERSION
  not_for_train: list[str] = attrs.field(factory=list, eq=False)

  @classmethod
  def FromModel(
    cls,
    key: str,
    source: base_model_params.SingleTaskModelParams,
    overrides: Sequence[Override] = (),
  ) -> 'Experiment':
    """Builds a registered model."""
    model = source._TrainedModel()
    if not (
      base_layer.IsLayerParams(model.task) and issubclass(model.task.cls, base_model.BaseTask)
    ):
      raise errors.BadValueError(
        f'Task() of {key} must return the params of a BaseTask, not {model.task!r}.'
      )
    model.Set(model=key).task.Set(name=model.task.name or 'task')
    return cls(model, source.GetAllDatasetParams()).Configured(overrides)

  def Configured(self, overrides: Sequence[Override]) -> 'Experiment':
    """Like `With`, but reads a pretrained source after its own overrides and before the others."""
    of_source = [each for each in overrides if each.key.startswith('task.pretrained')]
    experiment = self.With(of_source)
    if issubclass(self.task.cls, codec_task.CodecTask) and experiment.task.pretrained is not None:
      importer = experiment.task.pretrained.Instantiate()
      importer.Configure(experiment.task)
      experiment.task.pretrained.source = importer.source.location
    return experiment.With([each for each in overrides if each not in of_source])

  @property
  def key(self) -> str:
    return self.model.model

  @property
  def task(self) -> hyperparams.Params:
    return self.model.task

  def With(self, overrides: Sequence[Override]) -> 'Experiment':
    """A copy with further overrides. Those of a limit replace the limits that they do not name."""
    keys = list(map(_FullKey, overrides))
    sets_limit = not _LIMIT_KEYS.keys().isdisjoint(keys)
    earlier = [
      each for each in self.overrides if not (sets_limit and _FullKey(each) in _LIMIT_KEYS)
    ]
    changed = attrs.evolve(
      self,
      model=self.model.Copy(),
      datasets=tree.CopyValue(self.datasets),
      overrides=[*earlier, *overrides],
      not_for_train=list(self.not_for_train),
    )
    for key, override in zip(keys, overrides, strict=True):
      try:
        changed._Apply(key, override)
      except errors.UnknownParamError as error:
        raise finding.WithSuggestions(error, key, changed.Roots()) from None
    if sets_limit:
      changed.task.train.Set(**{name: None for key, name in _LIMIT_KEYS.items() if key not in keys})
    changed._ClearWhatWouldAlter(overrides)
    tree.StampPaths(changed.task, 'task')
    for params in changed.datasets.values():
      tree.StampPaths(params, 'input')
    return changed

  def Roots(self) -> dict[str, hyperparams.Params]:
    """The params that overrides reach, by the first word of their keys."""
    return {'task': self.task, **self.datasets}

  def _ClearWhatWouldAlter(self, overrides: Sequence[Override]) -> None:
    """A length or a warm-up that is overridden holds exactly, however small the data."""
    named = {each.key.rpartition('.')[2].lstrip('*') for each in overrides}
    train = self.task.train
    if 'max_epochs' in named and 'task.train.min_steps' not in map(_FullKey, overrides):
      train.min_steps = None
    if 'warmup_steps' in named and 'max_warmup_fraction' not in named:
      tree.SetEverywhere(train, 'max_warmup_fraction', None)

  def _Apply(self, key: str, override: Override) -> None:
    root, _, rest = key.partition('.')
    if root != 'input' and root not in self.datasets:
      overrides_lib.Apply(self.model, key, override)
      return
    holder = hyperparams.Params()
    holder.Define('input', None, '')
    names, failures = list(self.datasets) if root == 'input' else [root], []
    for name in names:
      try:
        overrides_lib.Apply(
          holder.Set(input=self.datasets[name]), tree.Join('input', rest).rstrip('.'), override
        )
        self.datasets[name] = holder.input
      except errors.UnknownParamError as error:
        failures.append(error)
        if name == 'Train':
          self.not_for_train.append(override.key)
    if not names:
      raise errors.BadValueError(f'{override.key}: {self.key} has no data sets.')
    if len(failures) == len(names):
      raise failures[0]

  def HasOverride(self, key_pattern: str) -> bool:
    return any(re.match(key_pattern, each.key) for each in self.overrides)

  def DatasetName(self, name: str) -> str:
    return base_model_params.FindDataset(name, self.datasets)

  def ModelParams(self, dataset: str) -> hyperparams.Params:
    """The model bound to one data set."""
    return self.model.Copy().Set(input=self.datasets[self.DatasetName(dataset)].Copy())

  def ToJson(self, data_dir: str = '') -> Saved:
    """`rebuilds` says whether the JSON is enough, or the registered class must be asked again."""
    return {
      'format_version': FORMAT_VERSION,
      'model': self.key,
      'overrides': [[each.key, each.value] for each in self.overrides],
      'rebuilds': all(map(json_form.Survives, [self.task, *self.datasets.values()])),
      'task': json_form.ToJson(self.task),
      'datasets': {name: json_form.ToJson(params) for name, params in self.datasets.items()},
      'data_dir': data_dir,
      'recipe_version': self.recipe_version,
    }

  @classmethod
  def FromJson(cls, saved: Saved, place: str) -> 'Experiment':
    model = base_model.SingleTaskModel.Params(json_form.FromJson(saved['task'], place))
    datasets = {name: json_form.FromJson(each, place) for name, each in saved['datasets'].items()}
    model.model = saved['model']
    return cls(model, datasets, SavedOverrides(saved, place), RecipeVersion(saved)).With([])


def RecipeVersion(saved: Saved) -> int:
  return saved.get('recipe_version', 1)


def SavedOverrides(saved: Saved, place: str) -> list[Override]:
  return [Override(key, value, place) for key, value in saved['overrides']]


def _FullKey(override: Override) -> str:
  return f'task.{override.key}' if override.key.startswith('train.') else override.key
