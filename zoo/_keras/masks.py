"""Between Keras's masks, which are true at real positions, and paddings, which are 1 elsewhere."""

import inspect
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import tensorflow as tf

from zoo.core import base_layer, errors, layers, nn
from zoo.core.nn import experts

Nest: TypeAlias = tf.Tensor | Sequence['Nest'] | Mapping[str, 'Nest'] | None

# Their paddings are [..., 1], where those of other layers are [B, T].
_PADDED_BY_VECTOR = (
  layers.BatchNormLayer,
  layers.FeedForwardNet,
  layers.ProjectionLayer,
  experts.MixtureOfExperts,
)


def FillPaddings(
  layer: base_layer.BaseLayer, call: inspect.BoundArguments, mask: tf.Tensor | None
) -> None:
  """Gives `paddings` to a call of the layer's method that needs them and lacks them.

  Args:
    layer: Whose method it is.
    call: Its arguments so far, of which the first two are `theta` and the inputs.
    mask: That of the inputs.
  """
  parameters = call.signature.parameters
  names = [name for name in parameters if name.endswith('paddings')]
  if names and (given := call.arguments.get(names[0])) is not None:
    if tf.is_tensor(given) and not given.dtype.is_floating:
      raise errors.BadValueError(
        f'The {names[0]} of {layer.path} are floats that are 1 where padded, not '
        f'{given.dtype.name}. Give an attention mask, which is 0 there, as mask=.'
      )
    return
  if not _PadsInputs(layer, call):
    if mask is not None and (names or 'args' in parameters):
      raise errors.NotSupportedError(
        f'{layer.path} cannot take its paddings from a Keras mask. Give them as an argument.'
      )
    return
  inputs = call.args[1]
  if mask is not None:
    paddings = 1 - tf.cast(tf.cast(mask, tf.bool), tf.float32)
    if isinstance(layer, _PADDED_BY_VECTOR):
      paddings = paddings[(..., *[None] * (inputs.shape.rank - paddings.shape.rank))]
    call.arguments['paddings'] = paddings
  elif parameters['paddings'].default is inspect.Parameter.empty:
    if not inputs.dtype.is_floating:
      raise errors.BadValueError(
        f'{layer.path} cannot tell which ids are padding. Give paddings after the ids, or mask=.'
      )
    call.arguments['paddings'] = tf.zeros(tf.shape(inputs)[:2])


def Masked(
  layer: base_layer.BaseLayer, results: Nest, call: inspect.BoundArguments, mask: tf.Tensor | None
) -> Nest:
  """A method's results as Keras takes them, with a mask on each [B, T, D] tensor.

  The mask is that of the paddings among the results, or else that of the inputs.
  """
  match results:
    case {'paddings': paddings} | (_, paddings) if _HasRank(paddings, 2):
      mask = tf.equal(paddings, 0)
    case _ if _PadsInputs(layer, call) and _HasRank(call.arguments.get('paddings'), 2):
      mask = tf.equal(call.arguments['paddings'], 0)

  def Convert(result: Nest) -> Nest:
    if isinstance(result, Mapping):
      return {key: Convert(each) for key, each in result.items() if each is not None}
    if isinstance(result, list | tuple):
      return tuple(Convert(each) for each in result if each is not None)
    tensor = tf.identity(result)  # The mask must not land on an input that was handed back.
    fits = _HasRank(mask, 2) and tensor.shape[:-1].is_compatible_with(mask.shape)  # type: ignore[union-attr]
    if fits and not layer.TIME_MAJOR:
      tensor._keras_mask = tf.cast(mask, tf.bool)
    return tensor

  return Convert(results.hidden if isinstance(results, nn.Encoded) else results)


def _PadsInputs(layer: base_layer.BaseLayer, call: inspect.BoundArguments) -> bool:
  """Whether `paddings` follows batch-major inputs. An attention's are those of its keys."""
  return not layer.TIME_MAJOR and list(call.signature.parameters)[2:3] == ['paddings']


def _HasRank(value: Nest, rank: int) -> bool:
  return isinstance(value, tf.Tensor) and value.shape.rank == rank
