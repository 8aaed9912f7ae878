"""Further names of Lingvo's `py_utils`."""

import contextvars
import re
from collections.abc import Callable, Sequence
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.graph import kernels, loops, shapes, step_context
from zoo.core.nested_map import NestedMap

__all__ = [
  'ArgMax',
  'AssertIdShape',
  'AuxLossContext',
  'DefaultVN',
  'DeterministicDropout',
  'DisableVN',
  'ForLoop',
  'GenerateStepSeedPair',
  'GetSoftmaxProbsBySeqIndices',
  'If',
  'Matmul',
  'RepeatDim',
  'SetEagerMode',
  'ShardedFilePatternToGlob',
  'SigmoidCrossEntropyFocalLoss',
  'SoftmaxCrossEntropyFocalLoss',
  'VariationalNoiseParams',
  'Zeros',
  'assert_same_dim0',
]

Matmul = tf.matmul
Zeros = tf.zeros
_aux_losses = contextvars.ContextVar['AuxLossContext | None']('aux_losses', default=None)


def VariationalNoiseParams(
  scale: float | None, global_vn: bool = False, per_step_vn: bool = False, **others: float | None
) -> hyperparams.Params:
  """Returns a value for a layer's `vn`. The `others` may be `seed` and `start_step`."""
  return DefaultVN().Set(scale=scale, global_vn=global_vn, per_step_vn=per_step_vn, **others)


def DefaultVN() -> hyperparams.Params:
  """Returns the `vn` that counts as unset, so that a parent's takes its place."""
  return base_layer.BaseLayer.Params().vn


def DisableVN() -> hyperparams.Params:
  """Returns a `vn` that adds no noise, even if the parent's does."""
  return VariationalNoiseParams(1.0)


def SetEagerMode(eager_mode: bool = True, test_mode: bool = False) -> None:
  """Does nothing if `eager_mode` is true, and otherwise raises `errors.NotSupportedError`."""
  if not eager_mode:
    raise errors.NotSupportedError(f'There is no graph mode. See {errors.PORTING_PAGE}.')


class AuxLossContext:
  """Collects losses from layers, for the code that opened it to add to its own.

  `AddAuxLoss` needs no such context, and reaches every learner by itself.
  """

  def __init__(self, reentrant: bool = False) -> None:
    """Starts with no `aux_losses`. Only a `reentrant` context may open within another."""
    self._reentrant = reentrant
    self.aux_losses: list[tf.Tensor] = []

  @classmethod
  def Current(cls) -> 'AuxLossContext | None':
    """Returns the innermost context that is open, or None."""
    return _aux_losses.get()

  def AddLoss(self, loss: tf.Tensor) -> None:
    """Appends a loss to `aux_losses`."""
    self.aux_losses.append(loss)

  def __enter__(self) -> Self:
    if self.Current() is not None and not self._reentrant:
      raise AssertionError('An AuxLossContext is open already, and this one is not reentrant.')
    self._token = _aux_losses.set(self)
    return self

  def __exit__(self, *error: object) -> None:
    _aux_losses.reset(self._token)


def GenerateStepSeedPair(
  p: hyperparams.Params, op_seed: tf.Tensor | int | None = None
) -> tf.Tensor:
  """Returns a new int64 [2] seed for a layer with the params `p`, as `DrawSeed` does."""
  seed = step_context.DrawSeed(p.name, p.random_seed)
  return seed if op_seed is None else tf.random.fold_in(seed, tf.cast(op_seed, tf.int64))


def DeterministicDropout(
  x: tf.Tensor, keep_prob: float, seeds: tf.Tensor, noise_shape: Sequence[int] | None = None
) -> tf.Tensor:
  """Returns `x` after dropout, whose mask depends only on the [2] `seeds`."""
  return (
    x if keep_prob == 1 else kernels.Dropout(tf.convert_to_tensor(x), keep_prob, seeds, noise_shape)
  )


def If(
  cond: tf.Tensor,
  inputs: NestedMap,
  then_branch: Callable[[NestedMap], NestedMap],
  else_branch: Callable[[NestedMap], NestedMap],
) -> NestedMap:
  """Returns `then_branch(inputs)` if the scalar `cond` is true, and else `else_branch(inputs)`."""
  return tf.cond(cond, lambda: then_branch(inputs), lambda: else_branch(inputs))


def ForLoop(
  body: Callable[[tf.Tensor, NestedMap], NestedMap],
  start: tf.Tensor | int,
  limit: tf.Tensor | int,
  delta: tf.Tensor | int,
  loop_state: NestedMap,
) -> NestedMap:
  """Runs `body(i, state)` for each i from `start` up to `limit`, and returns the last state."""
  return loops.WhileLoop(
    lambda v: v.i < limit,
    lambda v: NestedMap(i=v.i + delta, state=body(v.i, v.state)),
    NestedMap(i=start, state=loop_state),
  ).state


def ShardedFilePatternToGlob(file_pattern: str) -> str:
  """Maps `name@8` to `name-?????-of-00008`, and `name@*` to `name-?????-of-*`."""
  if ',' in file_pattern:
    raise ValueError(f'Expected one pattern, not several: {file_pattern}')
  if match := re.fullmatch(r'(.*)@(\d+|\*)', file_pattern):
    return f'{match[1]}-?????-of-{match[2] if match[2] == "*" else match[2].zfill(5)}'
  return file_pattern


def AssertIdShape(
  expected_ids_shape_pattern: shapes.TensorLike,
  ids_shape: shapes.TensorLike,
  *args: shapes.TensorLike,
) -> tf.Operation | None:
  """Asserts that `ids_shape` matches the pattern, and that the further shapes equal it."""
  checks = [shapes.assert_shape_match(ids_shape, x) for x in (expected_ids_shape_pattern, *args)]
  return tf.group([each for each in checks if each is not None])


def assert_same_dim0(xs: Sequence[tf.Tensor]) -> tf.Operation | None:
  """Asserts that the tensors have the same first dimension."""
  sizes = tf.stack([tf.shape(x)[0] for x in xs])
  return shapes.assert_equal(sizes, sizes[0])


def ArgMax(inputs: tf.Tensor) -> tf.Tensor:
  """Returns the int64 index of the greatest value along the last axis."""
  return tf.argmax(inputs, axis=-1)


def RepeatDim(tensor: tf.Tensor, multiple: tf.Tensor | int, axis: int) -> tf.Tensor:
  """Repeats each element along an axis: [a, b] becomes [a, a, b, b]."""
  return tf.repeat(tensor, multiple, axis)


def GetSoftmaxProbsBySeqIndices(
  logits: tf.Tensor, indices: tf.Tensor, keepdims: bool = False
) -> tf.Tensor:
  """Maps [B, T, V] logits to the probabilities of the [B, T] classes."""
  probs = tf.gather(tf.nn.softmax(logits), indices, batch_dims=2)
  return probs[..., None] if keepdims else probs


def SoftmaxCrossEntropyFocalLoss(
  logits: tf.Tensor,
  label_ids: tf.Tensor | None = None,
  label_probs: tf.Tensor | None = None,
  alpha: tf.Tensor | None = None,
  gamma: float | None = None,
  stop_gradient_on_focal_loss_coefficient: bool = False,
) -> tf.Tensor:
  """Computes the focal loss (Lin et al., 2017) of a softmax.

  Args:
    logits: The [..., V] logits.
    label_ids: The [...] labels.
    label_probs: A [..., V] target distribution, in place of `label_ids`.
    alpha: A [V] weight for each class, or None.
    gamma: The exponent of the focusing factor; None for plain cross entropy.
    stop_gradient_on_focal_loss_coefficient: Treats that factor as a constant.

  Returns:
    The [...] losses.
  """
  log_probs = tf.nn.log_softmax(logits)
  if label_probs is None:
    label_probs = tf.one_hot(label_ids, tf.shape(logits)[-1], dtype=log_probs.dtype)
  losses = -label_probs * log_probs
  if gamma:
    focus = tf.pow(1 - tf.exp(log_probs), gamma)
    losses *= tf.stop_gradient(focus) if stop_gradient_on_focal_loss_coefficient else focus
  return tf.reduce_sum(losses if alpha is None else losses * alpha, axis=-1)


def SigmoidCrossEntropyFocalLoss(
  logits: tf.Tensor, labels: tf.Tensor, alpha: float | None = None, gamma: float | None = None
) -> tf.Tensor:
  """Computes the focal loss of each logit, and returns it in the shape of `logits`.

  Args:
    logits: The logits.
    labels: A float 0 or 1 for each logit.
    alpha: The weight of positives. Negatives get 1 minus it. None weighs both by 1.
    gamma: The exponent of the focusing factor; None for plain cross entropy.
  """
  losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
  if gamma:
    losses *= tf.exp(gamma * tf.math.log_sigmoid(logits * (1 - 2 * labels)))
  return losses if alpha is None else losses * (labels * alpha + (1 - labels) * (1 - alpha))
