"""Output layers: logits over classes and their cross entropy, which is float32 in any precision."""

import abc
import dis
import sys
from collections.abc import Iterator, Sequence
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams, tshape
from zoo.core.config import checks
from zoo.core.graph import kernels, products, shapes, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import embedding


class _Xent(NestedMap):
  """The fields of a loss, which also unpack and index as Lingvo's pair."""

  def __iter__(self) -> Iterator[str]:
    # Loops and tf.nest must get the keys, so only the instruction that unpacks gets the pair.
    caller = sys._getframe(1)
    is_unpacking = caller.f_code.co_code[caller.f_lasti] == dis.opmap['UNPACK_SEQUENCE']
    return iter((self[0], self[1])) if is_unpacking else super().__iter__()  # type: ignore[index]

  def __missing__(self, key: str | int) -> tf.Tensor:
    if isinstance(key, int):
      return (self.per_example_xent, self.per_example_argmax)[key]
    return super().__missing__(key)


def Fields(
  result: NestedMap | tuple[tf.Tensor, tf.Tensor], logits: tf.Tensor, class_weights: tf.Tensor
) -> NestedMap:
  """What `XentLossFromLogits` returned, with its fields, also if an override gave Lingvo's pair."""
  if isinstance(result, dict):
    return NestedMap(result)
  *leading, classes = shapes.GetShape(logits)
  xent, best = (tf.reshape(x, leading) for x in result)
  weight = tf.cast(class_weights, xent.dtype)
  weight = tf.fill(leading, weight) if weight.shape.rank == 0 else tf.reshape(weight, leading)
  total_xent, total_weight = tf.reduce_sum(xent * weight), tf.reduce_sum(weight)
  return NestedMap(
    logits=logits,
    log_probs=tf.nn.log_softmax(tf.reshape(kernels.Widen(logits), [-1, classes])),
    per_example_argmax=tf.cast(best, tf.int64),
    per_example_xent=xent,
    per_example_weight=weight,
    total_xent=total_xent,
    total_weight=total_weight,
    avg_xent=tf.math.divide_no_nan(total_xent, total_weight),
  )


class SoftmaxLayer(base_layer.BaseLayer):
  """The base of output layers, which give logits and a loss. A subclass defines `_RawLogits`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'The size of the inputs, D.', validator=checks.POSITIVE_INT)
    p.Define('num_classes', 0, 'The number of classes, V.', validator=checks.POSITIVE_INT)
    p.Define(
      'input_scale',
      1.0,
      'A factor on the inputs, before they are projected to logits.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    p.Define(
      'logits_abs_max',
      None,
      'Clips the logits to this magnitude; None for no clipping.',
      validator=checks.POSITIVE,
      fixed=True,
    )
    p.Define(
      'logits_soft_max',
      0.0,
      'Caps the logits softly, as cap * tanh(x / cap); 0 for no cap.',
      validator=checks.NON_NEGATIVE,
      fixed=True,
    )
    p.Define(
      'label_smoothing',
      0.0,
      'Label smoothing: the share of the target probability that is spread evenly over all '
      'classes.',
      validator=checks.BELOW_ONE,
    )
    return p

  @abc.abstractmethod
  def _RawLogits(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., D] inputs to [..., V] logits, before any clipping. A subclass defines this."""

  def Logits(self, theta: NestedMap, inputs: tf.Tensor | Sequence[tf.Tensor]) -> tf.Tensor:
    """Maps [..., D] inputs, or a list to concatenate into those, to [..., V] logits."""
    p = self.params
    if isinstance(inputs, list | tuple):
      inputs = tf.concat(list(inputs), -1)
    inputs = self._CastToFPropDtype(inputs)
    logits = self._RawLogits(theta, inputs if p.input_scale == 1 else inputs * p.input_scale)
    if p.logits_abs_max is not None:
      logits = tf.clip_by_value(logits, -p.logits_abs_max, p.logits_abs_max)
    if p.logits_soft_max:
      logits = p.logits_soft_max * tf.tanh(kernels.Widen(logits) / p.logits_soft_max)
    return self._CastToFPropDtype(logits)

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor | Sequence[tf.Tensor],
    class_weights: tf.Tensor,
    class_ids: tf.Tensor | None = None,
    class_probabilities: tf.Tensor | None = None,
  ) -> NestedMap:
    """Computes the logits of [..., D] `inputs`, and their cross entropy.

    The other arguments and the fields of the result are those of `XentLossFromLogits`.
    """
    logits = self.Logits(theta, inputs)
    xent = self.XentLossFromLogits(theta, logits, class_weights, class_ids, class_probabilities)
    return Fields(xent, logits, class_weights)

  def XentLossFromLogits(
    self,
    theta: NestedMap,
    logits: tf.Tensor,
    class_weights: tf.Tensor,
    class_ids: tf.Tensor | None = None,
    class_probabilities: tf.Tensor | None = None,
  ) -> NestedMap:
    """Computes the cross entropy of logits, against class ids or against a distribution.

    Args:
      theta: The layer's weights, which this class does not use.
      logits: The [..., V] logits.
      class_weights: The weight of each position, 0 at padding: [...], [..., 1] or a scalar.
      class_ids: The [...] or [..., 1] labels.
      class_probabilities: A [..., V] target distribution, which is used if both are given.

    Returns:
      A map of `logits`; `log_probs`, flattened to [N, V]; `per_example_argmax`, `per_example_xent`
      and `per_example_weight`, each [...]; and the scalars `total_xent`, `total_weight` and
      `avg_xent`. As in Lingvo, it also unpacks into `per_example_xent` and `per_example_argmax`.

    Raises:
      ValueError: Neither `class_ids` nor `class_probabilities` is given.
    """
    p = self.params
    flat = tf.reshape(kernels.Widen(logits), [-1, p.num_classes])
    if class_probabilities is not None:
      target = tf.reshape(tf.cast(class_probabilities, flat.dtype), [-1, p.num_classes])
      target = (1 - p.label_smoothing) * target + p.label_smoothing / p.num_classes
      xent = -tf.reduce_sum(target * tf.nn.log_softmax(flat), axis=-1)
      best = tf.argmax(flat, axis=-1)
    elif class_ids is not None:
      labels = tf.reshape(tf.cast(class_ids, tf.int32), [-1])
      xent, best = kernels.CrossEntropy(flat, labels, p.label_smoothing)
    else:
      raise ValueError(f'{self.path} needs class_ids or class_probabilities.')
    return _Xent(Fields((xent, best), logits, class_weights))

  @classmethod
  def FPropMeta(
    cls, p: hyperparams.Params, inputs: tshape.Shape, *_: tshape.Shape | None
  ) -> NestedMap:
    """Returns the `flops` of the logits, and their shape as the one item of `out_shapes`."""
    logits = tshape.Shape([*inputs[:-1], p.num_classes])
    return NestedMap(flops=logits.size * 2 * p.input_dim, out_shapes=(logits,))


class SimpleFullSoftmax(SoftmaxLayer):
  """A softmax over an affine map, whose weights may be stored in shards."""

  _HAS_NOISY_WEIGHTS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'num_shards',
      1,
      'The number of variables over which the classes are split. It must divide num_classes.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('use_bias', True, 'Adds a learned bias to the logits.')
    p.Define('bias_init', 0.0, 'The initial value of the bias.')
    p.Define(
      'use_num_classes_major_weight',
      False,
      'Stores the weights as [num_classes, input_dim], rather than transposed.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    classes, left_over = divmod(p.num_classes, p.num_shards)
    if left_over:
      raise errors.BadValueError(
        f'{self.path}: num_shards ({p.num_shards}) must divide num_classes ({p.num_classes}).'
      )
    shape = [classes, p.input_dim] if p.use_num_classes_major_weight else [p.input_dim, classes]
    bias_init = weights.WeightInit.Constant(p.bias_init)
    for i in range(p.num_shards):
      self.CreateVariable(f'weight_{i}', weights.WeightParams(shape, p.params_init, p.dtype))
      if p.use_bias:
        self.CreateVariable(f'bias_{i}', weights.WeightParams([classes], bias_init, p.dtype))

  def ClassVectors(self, theta: NestedMap) -> tf.Tensor:
    """Returns the weights as one [V, D] table."""
    if self.params.use_num_classes_major_weight:
      return self._Joined(theta, 'weight', axis=0)
    return tf.transpose(self._Joined(theta, 'weight', axis=1))

  def _RawLogits(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    p = self.params
    w = self._Joined(theta, 'weight', axis=0 if p.use_num_classes_major_weight else 1)
    b = self._Joined(theta, 'bias', axis=0) if p.use_bias else None
    is_one_step = self.do_eval and inputs.shape.rank == 2
    if is_one_step and p.use_num_classes_major_weight and b is None:
      return products.ProductWithTable(inputs, w)
    return products.Affine(inputs, w, b, transpose_w=p.use_num_classes_major_weight)

  def _Joined(self, theta: NestedMap, name: str, axis: int) -> tf.Tensor:
    shards = [theta[f'{name}_{i}'] for i in range(self.params.num_shards)]
    return shards[0] if len(shards) == 1 else tf.concat(shards, axis)


class SharedSoftmaxLayer(SoftmaxLayer):
  """A softmax whose weights are also the token embeddings."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'vocab_size',
      0,
      'The size of the vocabulary. It must equal num_classes, or be 0.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'embedding_dim',
      0,
      'The size of each embedding. It must equal input_dim, or be 0.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'scale_sqrt_depth',
      False,
      'Multiplies the embeddings, but not the logits, by the square root of input_dim.',
    )
    p.Define(
      'softmax',
      SimpleFullSoftmax.Params(),
      'The template of the softmax that owns the shared weights.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.vocab_size not in (0, p.num_classes) or p.embedding_dim not in (0, p.input_dim):
      raise errors.BadValueError(
        f'{self.path}: vocab_size must equal num_classes, and embedding_dim must equal input_dim.'
      )
    sizes = {name: p.Get(name) for name in ('input_dim', 'num_classes', 'label_smoothing')}
    self.CreateChild('softmax', p.softmax.Copy().Set(**sizes), scoped=False)

  def _RawLogits(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    return self.softmax.Logits(theta.softmax, inputs)

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] integer ids to their [..., D] embeddings.

    Raises:
      tf.errors.InvalidArgumentError: An id is not in the range [0, num_classes).
    """
    p = self.params
    table = self.softmax.ClassVectors(theta.softmax)
    vectors = kernels.Lookup(table, embedding.CheckedIds(ids, p.num_classes))
    return vectors * p.input_dim**0.5 if p.scale_sqrt_depth else vectors
