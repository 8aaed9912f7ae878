"""A batch as TensorFlow sees it: the TensorSpecs that its schema implies, and its tensors."""

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from zoo.core import errors
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap


def Signature(batch_schema: schema.Schema, batch: NestedMap) -> NestedMap:
  """TensorSpecs that fit every batch of a codec, given one."""
  fields = schema.Complete(batch_schema, batch)

  def Spec(path: str, _: np.ndarray) -> tf.TensorSpec:
    field = fields[path]
    shape = [None, *field.shape] if field.batched else field.shape
    return tf.TensorSpec(shape, tf.string if field.dtype == schema.TEXT else field.dtype)

  return batch.TransformWithKey(Spec)


def AsTensors(batch: NestedMap, signature: NestedMap) -> NestedMap:
  """The batch as tensors. It names a field that does not fit the signature."""
  specs = dict(signature.FlattenItems())

  def Convert(path: str, value: npt.ArrayLike) -> tf.Tensor:
    tensor, spec = tf.convert_to_tensor(value), specs.get(path)
    if spec is None or not spec.is_compatible_with(tensor):
      expected = f'{spec.dtype.name} {spec.shape}' if spec else 'no such field'
      raise errors.BadValueError(
        f"A batch's {path} is {tensor.dtype.name} {tensor.shape}, but {expected} is expected. "
        'Declare its type and its varying axes in BatchSchema(): see docs/families.md.'
      )
    return tensor

  return batch.TransformWithKey(Convert)
