"""Terms that can join the training loss of any task that predicts logits."""

import abc
from collections.abc import Callable
from typing import NamedTuple, Self

import tensorflow as tf

from zoo.core import base_layer, data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import kernels, step_context
from zoo.core.nested_map import NestedMap


class Pass(NamedTuple):
  """A task's forward pass on one batch.

  Attributes:
    loss: Its scalar loss.
    logits: [..., C].
    weights: [...], the weight of each position in the loss.
    batch: What it read.
    again: Runs the task on the batch once more, with fresh dropout.
  """

  loss: tf.Tensor
  logits: tf.Tensor
  weights: tf.Tensor
  batch: NestedMap
  again: Callable[[], 'Pass']


class LossTerm(base_layer.BaseLayer):
  """Changes a task's loss in training. Evaluation reports the task's own loss."""

  @abc.abstractmethod
  def FProp(self, theta: NestedMap, forward: Pass) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps a task's forward pass to two scalars: the new loss, and this term alone for the log."""


class RDrop(LossTerm):
  """R-Drop (Liang et al., 2021): two passes with different dropout must agree.

  The loss is the mean of the two passes' losses, plus `weight` / 4 times the sum of the KL
  divergences in both directions. A step takes about twice as long.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'weight',
      5.0,
      "R-Drop's alpha: the weight of the KL divergence between the two passes.",
      validator=checks.NON_NEGATIVE,
    )
    return p

  def FProp(self, theta: NestedMap, forward: Pass) -> tuple[tf.Tensor, tf.Tensor]:
    # Auxiliary losses and batch norm's statistics count once, from the first pass.
    with step_context.Open(outputs=None, updates=[]):
      other = forward.again()
    a, b = kernels.Widen(forward.logits), kernels.Widen(other.logits)
    # The softmaxes' normalizers cancel, since the differences of the probabilities sum to 0.
    both_ways = tf.reduce_sum((tf.nn.softmax(a) - tf.nn.softmax(b)) * (a - b), axis=-1)
    divergence = _Mean(both_ways, forward.weights)
    return (forward.loss + other.loss) / 2 + self.params.weight / 4 * divergence, divergence


class Distillation(LossTerm):
  """Distillation by logits (Hinton et al., 2015): the task learns a teacher's distributions.

  The loss is (1 - `weight`) times the task's own, plus `weight` times T² KL(teacher ‖ student) at
  the temperature T. The teacher reads the student's batches, so the two need one vocabulary.
  `pretrained.WithTeacher` sets all of that up.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'teacher', None, 'The params of a Frozen that holds the teacher.', validator=checks.TEMPLATE
    )
    p.Define(
      'weight',
      0.9,
      "The teacher's share of the loss. The task's own loss on the labels gets the rest.",
      validator=checks.FRACTION,
    )
    p.Define(
      'temperature',
      2.0,
      'The temperature, which divides the logits of teacher and student, so that unlikely classes '
      'count for more.',
      validator=checks.POSITIVE,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('teacher', self.params.teacher)
    assert self.parent is not None
    ours, theirs = _Vocabularies(self.parent.codec), _Vocabularies(self.teacher.model.codec)
    for name in sorted(ours.keys() & theirs.keys()):
      if ours[name] != theirs[name]:
        raise errors.BadValueError(
          f"The student's {name} and the teacher's differ, so their logits cannot be compared. "
          '--mode=distill teaches by outputs, across vocabularies.'
        )

  def FProp(self, theta: NestedMap, forward: Pass) -> tuple[tf.Tensor, tf.Tensor]:
    p = self.params
    taught = self.teacher.model.ComputePredictions(theta.teacher.model, forward.batch).logits
    if taught.shape[-1] != forward.logits.shape[-1]:
      raise errors.BadValueError(
        f'The teacher has {taught.shape[-1]} classes, but the student has '
        f'{forward.logits.shape[-1]}.'
      )
    wanted = tf.nn.log_softmax(kernels.Widen(tf.stop_gradient(taught)) / p.temperature)
    given = tf.nn.log_softmax(kernels.Widen(forward.logits) / p.temperature)
    divergence = _Mean(tf.reduce_sum(tf.exp(wanted) * (wanted - given), axis=-1), forward.weights)
    return (1 - p.weight) * forward.loss + p.weight * p.temperature**2 * divergence, divergence


def _Vocabularies(codec: data.Codec) -> dict[str, list[str]]:
  """What each id stands for, for the tokenizers and sets of labels that are ready."""
  ready = {each.params.name: each for each in codec.assets if each.is_ready}
  tokens = {name: x.pieces for name, x in ready.items() if isinstance(x, data.Tokenizer)}
  return tokens | {name: x.names for name, x in ready.items() if isinstance(x, data.LabelSet)}


def _Mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
  weights = tf.cast(weights, values.dtype)
  return tf.math.divide_no_nan(tf.reduce_sum(values * weights), tf.reduce_sum(weights))
