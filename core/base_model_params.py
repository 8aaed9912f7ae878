"""The class that users register: it binds a task to its data sets."""

import contextlib
import inspect
from collections.abc import Collection

from zoo.core import base_layer, base_model, errors, hyperparams, multitask_model


class DatasetError(errors.NotFoundError):
  """A data set that the model does not define."""


class SingleTaskModelParams:
  """The base of a registered model, which binds a task to its data sets.

  A subclass defines `Task`, and data sets such as `Train`, `Dev` and `Test`, each of which returns
  the params of an input generator. Every other public method that takes no argument counts as a
  data set too.
  """

  def Task(self) -> hyperparams.Params:
    """Returns the params of the task. A subclass defines this."""
    raise NotImplementedError(f'{type(self).__name__} does not define Task().')

  def Model(self) -> hyperparams.Params:
    """Returns the params of a `SingleTaskModel` that holds `Task()`."""
    return base_model.SingleTaskModel.Params(self.Task())

  def GetDatasetParams(self, dataset: str) -> hyperparams.Params:
    """Returns the params of the data set with this name, in any letter case.

    Raises:
      DatasetError: The model has no such data set.
    """
    return getattr(self, FindDataset(dataset, DatasetNames(type(self))))()

  def GetAllDatasetParams(self) -> dict[str, hyperparams.Params]:
    """Returns each data set's params by name, but for those that are None or not implemented."""
    found = {}
    for name in DatasetNames(type(self)):
      with contextlib.suppress(NotImplementedError):
        found[name] = getattr(self, name)()
    return {name: params for name, params in found.items() if params is not None}

  def _TrainedModel(self) -> hyperparams.Params:
    """What the trainer runs: the params of a `SingleTaskModel`."""
    return self.Model()


class MultiTaskModelParams(SingleTaskModelParams):
  """The base of a registered model that has several tasks.

  A subclass defines `Model`, and data sets such as `Train`. A data set returns a
  `hyperparams.Params` that defines, under the name of each task, the params of its input. `Train`
  must have every task.
  """

  def Model(self) -> hyperparams.Params:
    """Returns the params of a `MultiTaskModel`. A subclass defines this."""
    raise NotImplementedError(f'{type(self).__name__} does not define Model().')

  def Task(self) -> hyperparams.Params:
    """Returns `Model()` as the one task that the trainer runs, with pretrained configs read.

    Raises:
      errors.BadValueError: `Model()` is not a `MultiTaskModel`, or `Train()` lacks a task.
    """
    p = self.Model()
    if not (base_layer.IsLayerParams(p) and issubclass(p.cls, multitask_model.MultiTaskModel)):
      raise errors.BadValueError(
        f'Model() of {type(self).__name__} must return the params of a MultiTaskModel.'
      )
    train = self.GetDatasetParams('Train')
    for name, task in p.task_params.IterParams():
      if name not in train:
        raise errors.BadValueError(f'Train() of {type(self).__name__} lacks the task {name}.')
      if 'codec' not in task:
        task.input = train.Get(name)
      elif task.pretrained is not None:
        importer = task.pretrained.Instantiate()
        importer.Configure(task)
        task.pretrained.source = importer.source.location
    if all(task.train.split_across_cores for _, task in p.task_params.IterParams()):
      p.train.split_across_cores = True
    return p

  def GetAllDatasetParams(self) -> dict[str, hyperparams.Params]:
    """Returns each data set by name, as the params of one `MultiTaskInput`."""
    wrapper = multitask_model.MultiTaskInput.Params()
    return {name: wrapper.Copy().Set(inputs=x) for name, x in super().GetAllDatasetParams().items()}

  def _TrainedModel(self) -> hyperparams.Params:
    return base_model.SingleTaskModel.Params(self.Task())


def DatasetNames(cls: type) -> list[str]:
  """Returns the sorted names of the data sets that a model's params class defines.

  A class method counts only if it is named `Train`, `Dev` or `Test`, since others may be helpers.
  """
  methods = [
    name
    for name, method in inspect.getmembers(cls, inspect.isfunction)
    if not name.startswith('_')
    and not hasattr(SingleTaskModelParams, name)
    and list(inspect.signature(method).parameters) in (['self'], ['cls'])
  ]
  of_class = [x for x in ('Train', 'Dev', 'Test') if inspect.ismethod(getattr(cls, x, None))]
  return sorted(methods + of_class)


def FindDataset(name: str, known: Collection[str]) -> str:
  """Returns the name in `known` that equals `name` in any letter case, or raises `DatasetError`."""
  for each in known:
    if each.lower() == name.lower():
      return each
  raise DatasetError(f'The model has no data set {name}. {errors.Suggest(name, known)}')
