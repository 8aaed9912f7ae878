"""What the codecs of classifiers and taggers share: their labels, and a weight for each."""

import abc
import collections
import json
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from zoo.core import data, errors, hyperparams
from zoo.core.config import checks
from zoo.tasks.bert import codec


class _Counts(data.Asset):
  """How often Train has each label."""

  SUFFIX = '.json'

  def _Learn(self, values: Iterable[str]) -> bytes:
    return json.dumps(collections.Counter(map(data.OneLine, values)), sort_keys=True).encode()


def _AreWeights(value: str | dict[str, float]) -> bool:
  if not isinstance(value, dict):
    return value == 'balanced'
  return all(isinstance(each, int | float) and 0 <= each < np.inf for each in value.values())


class LabeledCodec(codec.BertCodec):
  """A codec whose records end in labels."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('labels', data.LabelSet.Params(), 'The LabelSet that names the classes.')
    p.Define(
      'class_weights',
      None,
      "The weight of each class in the loss, such as {'spam': 5}, where other classes get 1; or "
      'balanced, which gives every class of Train the same total.',
      validator=checks.That(_AreWeights, "balanced, or weights such as {'spam': 5}"),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.labels = self._CreateAsset('labels', p.labels)
    if p.class_weights == 'balanced':
      counts = _Counts.Params().Set(assets_dir=p.labels.assets_dir)
      self._counts = self._CreateAsset('class_counts', counts)

  def Prepare(self, training: data.TrainingData) -> None:
    self.labels.Prepare(training, self._Classes)
    if self.params.class_weights == 'balanced':
      self._counts.Prepare(training, self._Classes)
    self.ClassWeights()
    super().Prepare(training)

  def ClassWeights(self) -> np.ndarray:
    """The [C] weights. They are all 1 until the data has been seen."""
    given, weights = self.params.class_weights, np.ones(len(self.labels.names), np.float32)
    if given == 'balanced' and self._counts.is_ready:
      counts = np.zeros_like(weights)
      for name, count in json.loads(self._counts.content).items():
        counts[self.labels.Id(name, 'A record of Train')] += count
      weights[counts > 0] = counts[counts > 0].mean() / counts[counts > 0]
    elif isinstance(given, dict) and self.labels.is_ready:
      for name, weight in given.items():
        if str(name) not in self.labels.names:
          hint = errors.Suggest(str(name), self.labels.names)
          raise errors.BadValueError(f'task.codec.class_weights has no class {name!r}. {hint}')
        weights[self.labels.names.index(str(name))] = weight
    return weights

  @abc.abstractmethod
  def _Classes(self, record: data.Record) -> Sequence[str]:
    """The labels of a record, as it spells them."""
