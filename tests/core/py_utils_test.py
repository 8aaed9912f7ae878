import math

import pytest
import tensorflow as tf

from zoo import compat
from zoo.core import errors, gpipe, layers, py_utils


def test_static_shape_checks():
  x = tf.zeros([2, 3])
  assert py_utils.HasShape(x, [-1, 3]) is x
  assert py_utils.HasShape(x, [2], ndims=1) is x
  for wrong in ([2, 4], [2]):
    with pytest.raises(ValueError, match='expected shape'):
      py_utils.HasShape(x, wrong)
  with pytest.raises(AssertionError):
    py_utils.HasRank(x, 3)


def test_dynamic_shape_checks():
  @tf.function(input_signature=[tf.TensorSpec([None, 3])], autograph=False)
  def Checked(x):
    rows, columns = py_utils.GetShape(x)
    assert tf.is_tensor(rows) and columns == 3
    return py_utils.HasShape(x, [2, 3])

  assert Checked(tf.zeros([2, 3])).shape == (2, 3)
  with pytest.raises(tf.errors.InvalidArgumentError):
    Checked(tf.zeros([1, 3]))


def test_value_checks():
  with pytest.raises(tf.errors.InvalidArgumentError):
    py_utils.with_dependencies([py_utils.assert_between([0, 3], 0, 3)], 1)
  with pytest.raises(tf.errors.InvalidArgumentError, match='here'):
    py_utils.CheckNumerics(tf.constant([math.inf]), 'here')
  with pytest.raises(tf.errors.InvalidArgumentError):
    layers.SimpleEmbeddingLayer.Params().Set(name='e', vocab_size=3, embedding_dim=2).Instantiate()(
      [3]
    )


def test_pad_or_trim_at_the_front():
  padded = py_utils.PadOrTrimTo([[1, 2, 3]], [2, 2], pad_val=9, pad_after_contents=False)
  assert padded.numpy().tolist() == [[9, 9], [2, 3]]


def test_compat_has_tf2_and_the_common_tf1_names():
  assert (compat.sigmoid, compat.to_float) == (tf.sigmoid, tf.compat.v1.to_float)
  assert callable(compat.logging.info) and callable(compat.flags.DEFINE_string)


def test_what_is_left_out_points_at_the_porting_page():
  with pytest.raises(AttributeError, match='porting.md'):
    _ = compat.get_variable
  with pytest.raises(errors.NotSupportedError, match='porting.md'):
    gpipe.PipeliningLayer.Params()
  with pytest.raises(errors.BadValueError, match='porting.md'):
    layers.ProjectionLayer.Params().apply_pruning = True


def test_shape_checks_on_a_tensor_of_unknown_rank():
  @tf.function(input_signature=[tf.TensorSpec(None)], autograph=False)
  def Checked(x):
    return py_utils.GetShape(py_utils.HasShape(py_utils.HasRank(x, 2), [-1, 3]), 1)

  assert int(Checked(tf.zeros([2, 3]))[0]) == 2
  for wrong in ([3], [2, 4]):
    with pytest.raises(tf.errors.InvalidArgumentError):
      Checked(tf.zeros(wrong))


def test_padding_by_products_blends():
  blended = py_utils.ApplyPadding([0, 0.25, 1], [4.0, 4.0, 4.0], padded=8.0, use_select=False)
  assert blended.numpy().tolist() == [4, 5, 8]


def test_the_helpers_for_structures():
  nested = py_utils.NestedMap(b=[1, 2], a=3)
  assert py_utils.Flatten(nested) == [3, 1, 2]
  assert py_utils.Pack(nested, [6, 2, 4]) == py_utils.Transform(lambda x, y: x + y, nested, nested)
  assert py_utils.IsCompatible(nested, nested) and not py_utils.IsCompatible(nested, [1, 2, 3])
