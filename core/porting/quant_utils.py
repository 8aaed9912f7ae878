"""Lingvo's `quant_utils`, with quantization off. Its other names refuse."""

import tensorflow as tf

from zoo.core import base_layer
from zoo.core.porting import left_out

__all__ = ['QuantizableLayer']


class QuantizableLayer(base_layer.BaseLayer):
  """A layer whose calls that would quantize leave their tensors as they are."""

  def TrackQActs(self, *act_names: str, **options: object) -> None:
    """Does nothing, since quantization is off."""

  def TrackQWeight(self, weight_name: str, *args: object, **options: object) -> None:
    """Does nothing, since quantization is off."""

  def QAct(self, act_name: str, act: tf.Tensor, eval_only: bool = False) -> tf.Tensor:
    """Returns `act` unchanged."""
    return act

  def QRAct(self, act: tf.Tensor, dist: object, domain: str = 'default') -> tf.Tensor:
    """Returns `act` unchanged."""
    return act

  def QWeight(self, w: tf.Tensor, domain: str = 'default') -> tf.Tensor:
    """Returns `w` unchanged."""
    return w


def __getattr__(name: str) -> type:
  if name.startswith('_'):
    raise AttributeError(name)
  return left_out.Name('zoo.core.quant_utils', name)
