"""Matrix products, each in the form that a CPU computes fastest."""

import math
from collections.abc import Callable

import tensorflow as tf

from zoo.core.graph import forms, kernels, shapes, step_context
from zoo.core.system import process

_FEW_ROWS = 48
_ALIASING_WIDTH = 512
_UNCOPIED_THRESHOLD = 0.0038  # oneDNN's own, on 1 / rows + 1 / columns.


def HasGpu() -> bool:
  return bool(tf.config.get_visible_devices('GPU'))


def IsEmulated(dtype: tf.DType) -> bool:
  """Whether this machine cannot multiply matrices of that type itself."""
  is_native = dtype.size > 2 or (dtype == tf.bfloat16 and process.HasNativeBfloat16())
  return not (is_native or HasGpu())


def Natively(
  fn: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], a: tf.Tensor, b: tf.Tensor
) -> tf.Tensor:
  """A product or a convolution, in float32 if the operands' type would be emulated.

  The result is the same, as 16-bit products are summed in float32 too. Emulation can be 200 times
  slower.
  """
  if not IsEmulated(a.dtype):
    return fn(a, b)
  return tf.cast(fn(kernels.Widen(a), kernels.Widen(b)), a.dtype)


def MatMul(a: tf.Tensor, b: tf.Tensor, **options: bool) -> tf.Tensor:
  return Natively(lambda a, b: tf.matmul(a, b, **options), a, b)


def Affine(
  x: tf.Tensor, w: tf.Tensor, b: tf.Tensor | None = None, transpose_w: bool = False
) -> tf.Tensor:
  """`x @ w + b` over the last axis, as one flat product, which is several times faster.

  Any axes of `w` after its first count as one.
  """
  x = tf.convert_to_tensor(x)
  depth = math.prod(w.shape[1:]) if transpose_w else w.shape[0]
  y = _Product(tf.reshape(x, [-1, depth]), w, transpose_w)
  if b is not None:
    # The extra axis keeps the sum from being fused with the product: that kernel is slower.
    y = kernels.AddBias(tf.expand_dims(y, 0), b)
  return tf.reshape(y, [*shapes.GetShape(x)[:-1], y.shape[-1]])


def _Product(x: tf.Tensor, w: tf.Tensor, transpose_w: bool) -> tf.Tensor:
  """A weight with an adapter is never formed, and so neither is its gradient."""
  if adapted := forms.Of(w, forms.LowRank):
    first, second = (adapted.b, adapted.a) if transpose_w else (adapted.a, adapted.b)
    inner = MatMul(x, first, transpose_b=transpose_w)
    change = MatMul(inner, second, transpose_b=transpose_w)
    return _Product(x, adapted.base, transpose_w) + change
  if not transpose_w and (turned := _TurnedBeforeSearch(w)) is not None:
    return MatMul(x, turned, transpose_b=True)
  return _MatrixProduct(x, w if len(w.shape) == 2 else tf.reshape(w, [w.shape[0], -1]), transpose_w)


def _TurnedBeforeSearch(w: tf.Tensor) -> tf.Tensor | None:
  """The transpose of a small weight, made once for a whole search; None if it would not pay.

  For the few rows of a search's step, oneDNN reads down a weight's columns: see `_MatrixProduct`.
  """
  graph = step_context.Current().before_search
  if graph is None or not isinstance(w, tf.Variable) or HasGpu():
    return None
  rows, columns = w.shape[0], math.prod(w.shape[1:])
  is_small = min(rows, columns) <= _ALIASING_WIDTH and max(rows, columns) <= 4 * _ALIASING_WIDTH
  if columns % _ALIASING_WIDTH or not is_small:
    return None
  with graph.as_default():
    return tf.transpose(tf.reshape(w, [rows, columns]))


def _MatrixProduct(x: tf.Tensor, w: tf.Tensor, transpose_w: bool) -> tf.Tensor:
  """`x @ w` for matrices.

  For the gradient of a small `w`, oneDNN's plain product reads down the columns of its operands,
  which runs at half speed if a row is a multiple of 2 KB. Its batched product does not.
  """
  sizes = list(filter(None, w.shape))
  is_small = sum(1 / size for size in sizes) >= _UNCOPIED_THRESHOLD
  aliases = any(size % _ALIASING_WIDTH == 0 for size in sizes)
  if not (is_small and aliases) or HasGpu():
    return MatMul(x, w, transpose_b=transpose_w)

  @tf.custom_gradient
  def Run(x: tf.Tensor, w: tf.Tensor) -> kernels.WithGradient:
    def Gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      left, right = (tf.expand_dims(each, 0) for each in ((dy, x) if transpose_w else (x, dy)))
      dw = tf.squeeze(MatMul(left, right, transpose_a=True), 0)
      return MatMul(dy, w, transpose_b=not transpose_w), dw

    return MatMul(x, w, transpose_b=transpose_w), Gradient

  return Run(x, tf.convert_to_tensor(w))


def ProductWithTable(x: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
  """`x @ table.T` for [N, D] and [V, D]. For small N it is faster to transpose the result."""
  return tf.cond(
    tf.shape(x)[0] < _FEW_ROWS,
    lambda: tf.transpose(MatMul(table, x, transpose_b=True)),
    lambda: MatMul(x, table, transpose_b=True),
  )
