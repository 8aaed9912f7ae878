"""The hot operations of training and decoding, with hand-written gradients where those are faster.

Each is held to a plain reference by `kernels_test.py`. The gradients are first-order only.
"""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from zoo.core.graph import forms, shapes

_DROPOUT_COLUMNS = 512
_ALIASING_WIDTH, _UNCOPIED_THRESHOLD = 512, 0.0038
_TOP_K_BLOCKS = sorted(range(24, 400), key=lambda size: abs(size - 128))

_WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor | tuple[tf.Tensor, ...]]]


def Widen(x: tf.Tensor) -> tf.Tensor:
  """Casts 16-bit floats to float32 and leaves wider types alone."""
  x = tf.convert_to_tensor(x)
  return tf.cast(x, tf.float32) if x.dtype.size < 4 else x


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
    y = AddBias(tf.expand_dims(y, 0), b)
  return tf.reshape(y, [*shapes.GetShape(x)[:-1], y.shape[-1]])


def _Product(x: tf.Tensor, w: tf.Tensor, transpose_w: bool) -> tf.Tensor:
  """A weight with an adapter is never formed, and so neither is its gradient."""
  if adapted := forms.Of(w, forms.LowRank):
    first, second = (adapted.b, adapted.a) if transpose_w else (adapted.a, adapted.b)
    inner = tf.matmul(x, first, transpose_b=transpose_w)
    change = tf.matmul(inner, second, transpose_b=transpose_w)
    return _Product(x, adapted.base, transpose_w) + change
  return _MatrixProduct(x, w if len(w.shape) == 2 else tf.reshape(w, [w.shape[0], -1]), transpose_w)


def _MatrixProduct(x: tf.Tensor, w: tf.Tensor, transpose_w: bool) -> tf.Tensor:
  """`x @ w` for matrices.

  For the gradient of a small `w`, oneDNN's plain product reads down the columns of its operands,
  which runs at half speed if a row is a multiple of 2 KB. Its batched product does not.
  """
  is_small = sum(1 / size for size in w.shape) >= _UNCOPIED_THRESHOLD
  aliases = any(size % _ALIASING_WIDTH == 0 for size in w.shape)
  if not (is_small and aliases) or tf.config.get_visible_devices('GPU'):
    return tf.matmul(x, w, transpose_b=transpose_w)

  @tf.custom_gradient
  def Run(x: tf.Tensor, w: tf.Tensor) -> _WithGradient:
    def Gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      left, right = (tf.expand_dims(each, 0) for each in ((dy, x) if transpose_w else (x, dy)))
      dw = tf.squeeze(tf.matmul(left, right, transpose_a=True), 0)
      return tf.matmul(dy, w, transpose_b=not transpose_w), dw

    return tf.matmul(x, w, transpose_b=transpose_w), Gradient

  return Run(x, tf.convert_to_tensor(w))


def AddBias(x: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
  """Adds a vector along the last axis."""
  return _Adding(tf.nn.bias_add, x, b)


def Add(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
  """`x + y`, where `y` broadcasts to the shape of `x`."""
  return _Adding(tf.add, x, y)


def _Adding(add: Callable[..., tf.Tensor], x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
  """TensorFlow would sum the gradient of a 16-bit `y` in 16 bits, in which 256 + 1 is 256."""

  @tf.custom_gradient
  def Run(x: tf.Tensor, y: tf.Tensor) -> _WithGradient:
    def Gradient(dz: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      _, axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(dz), s1=tf.shape(y))
      return dz, tf.cast(tf.reshape(tf.reduce_sum(Widen(dz), axes), tf.shape(y)), y.dtype)

    return add(x, y), Gradient

  return add(x, y) if x.dtype.size >= 4 else Run(x, tf.convert_to_tensor(y))


def Scale(x: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
  """`x * factor` in at least float32, so that the factor's gradient is summed in that too."""
  wide = Widen(x)
  return tf.cast(wide * tf.cast(factor, wide.dtype), x.dtype)


def ProductWithTable(x: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
  """`x @ table.T` for [N, D] and [V, D]. For small N it is faster to transpose the result."""
  return tf.transpose(tf.matmul(table, x, transpose_b=True))


def Gelu(x: tf.Tensor) -> tf.Tensor:
  @tf.custom_gradient
  def Run(x: tf.Tensor) -> _WithGradient:
    cdf = 0.5 * tf.math.erf(x * math.sqrt(0.5)) + 0.5
    return x * cdf, lambda dy: dy * (cdf + x * tf.exp(-0.5 * x * x - 0.5 * math.log(2 * math.pi)))

  return Run(tf.convert_to_tensor(x))


def Swish(x: tf.Tensor) -> tf.Tensor:
  @tf.custom_gradient
  def Run(x: tf.Tensor) -> _WithGradient:
    gate = tf.sigmoid(x)
    y = x * gate
    return y, lambda dy: dy * (gate + tf.raw_ops.SigmoidGrad(y=gate, dy=x))

  return Run(tf.convert_to_tensor(x))


def Lookup(table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
  """Rows of `table`, with a dense gradient: summing it with a tied softmax's is then cheap."""

  @tf.custom_gradient
  def Run(table: tf.Tensor) -> _WithGradient:
    def Gradient(dy: tf.Tensor) -> tf.Tensor:
      return tf.cast(tf.math.unsorted_segment_sum(Widen(dy), ids, table.shape[0]), dy.dtype)

    return tf.gather(table, ids), Gradient

  return Run(tf.convert_to_tensor(table))


def Normalize(x: tf.Tensor, scale: tf.Tensor, epsilon: float, center: bool) -> tf.Tensor:
  """Scales the last axis to unit variance (if `center`) or unit mean square, then by `scale`."""

  def Mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, axis=-1, keepdims=True)

  @tf.custom_gradient
  def Run(x: tf.Tensor, scale: tf.Tensor) -> _WithGradient:
    centered = x - Mean(x) if center else x
    inverse = tf.math.rsqrt(Mean(tf.square(centered)) + epsilon)
    unit = centered * inverse

    def Gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      d_unit = dy * scale
      dx = d_unit - unit * Mean(d_unit * unit)
      d_scale = tf.reduce_sum(dy * unit, axis=list(range(x.shape.rank - 1)))
      return (dx - Mean(d_unit) if center else dx) * inverse, d_scale

    return unit * scale, Gradient

  return Run(x, tf.convert_to_tensor(scale))


def Rotate(x: tf.Tensor, angles: tf.Tensor) -> tf.Tensor:
  """Turns each pair of features (i, i + H/2) of [B, T, N, H] by [B or 1, T, H/2] `angles`."""
  heads, depth = shapes.GetShape(x)[2:]
  # Full tables leave only a broadcast over rows, which is far faster than one over heads.
  cos, sin = (
    tf.reshape(tf.tile(tf.concat(halves, -1), [1, 1, heads]), [tf.shape(angles)[0], -1])
    for halves in ([tf.cos(angles)] * 2, [-tf.sin(angles), tf.sin(angles)])
  )

  def Turn(x: tf.Tensor, sin: tf.Tensor) -> tf.Tensor:
    swapped = tf.reverse(tf.reshape(x, [-1, 2, depth // 2]), [1])
    rows = [tf.shape(x)[0], tf.shape(cos)[1]]
    turned = tf.reshape(x, rows) * cos + tf.reshape(swapped, rows) * sin
    return tf.reshape(turned, shapes.GetShape(x))

  @tf.custom_gradient
  def Run(x: tf.Tensor) -> _WithGradient:
    return Turn(x, sin), lambda dy: Turn(dy, -sin)

  return Run(x)


def Dropout(
  x: tf.Tensor,
  keep_prob: float,
  seed: tf.Tensor,
  noise_shape: tf.Tensor | Sequence[int] | None = None,
) -> tf.Tensor:
  """Dropout that draws one random word for each row and column, not for each element.

  An element's number is the product of the two modulo 2^32. Multiplying by an odd word is a
  permutation, so the numbers of any one row or column are uniform and independent.
  """
  shape = tf.shape(x) if noise_shape is None else noise_shape
  size = tf.reduce_prod(shape)
  rows = (size + _DROPOUT_COLUMNS - 1) // _DROPOUT_COLUMNS
  words = tf.random.stateless_uniform(
    [_DROPOUT_COLUMNS + rows], seed, minval=None, maxval=None, dtype=tf.uint32, alg='philox'
  )
  odd = tf.bitwise.bitwise_or(words, tf.constant(1, tf.uint32))
  numbers = tf.reshape(odd[_DROPOUT_COLUMNS:, None] * odd[None, :_DROPOUT_COLUMNS], [-1])
  keep = tf.reshape(numbers[:size], shape) <= int(keep_prob * tf.uint32.max)

  @tf.custom_gradient
  def Run(x: tf.Tensor) -> _WithGradient:
    def Masked(y: tf.Tensor) -> tf.Tensor:
      # Waiting for `y` keeps only the bools in memory until the backward pass.
      with tf.control_dependencies([y]):
        return tf.ensure_shape(y * (tf.cast(keep, y.dtype) * (1 / keep_prob)), x.shape)

    return Masked(x), Masked

  return Run(x)


def CrossEntropy(
  logits: tf.Tensor, labels: tf.Tensor, smoothing: float = 0.0
) -> tuple[tf.Tensor, tf.Tensor]:
  """Maps [N, V] logits and [N] labels to [N] losses and the [N] best classes.

  `smoothing` is spread over all V classes. The steps are ordered so that each [N, V] tensor is
  freed or overwritten by the next.
  """
  classes = logits.shape[-1]
  best = TopK(tf.stop_gradient(logits), 1)[1][:, 0]

  def At(values: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, columns, batch_dims=1)

  @tf.custom_gradient
  def Run(logits: tf.Tensor) -> _WithGradient:
    shortfall = At(logits, best) - (1 - smoothing) * At(logits, labels)
    if smoothing:
      shortfall -= smoothing * tf.reduce_mean(logits, axis=-1)
    with tf.control_dependencies([shortfall]):
      probs = tf.nn.softmax(logits)
    losses = shortfall - tf.math.log(At(probs, best))

    def Gradient(dy: tf.Tensor) -> tf.Tensor:
      each = smoothing / classes
      with tf.control_dependencies([losses]):
        wanted = tf.one_hot(labels, classes, 1 - smoothing + each, each, dtype=probs.dtype)
      return (probs - wanted) * dy[:, None]

    return losses, Gradient

  return Run(logits), best


def LogSumExp(logits: tf.Tensor) -> tf.Tensor:
  """Maps [N, V] to [N]: what a logit exceeds its log-probability by."""
  # Softmax has much the fastest exponential, and its greatest value cannot underflow.
  return tf.reduce_max(logits, axis=-1) - tf.math.log(tf.reduce_max(tf.nn.softmax(logits), axis=-1))


def TopK(x: tf.Tensor, k: int) -> tuple[tf.Tensor, tf.Tensor]:
  """`tf.math.top_k` of [N, V], which looks only inside the k blocks whose maxima are greatest."""
  classes = x.shape[1]
  # A size that divides V saves a copy.
  size = next((each for each in _TOP_K_BLOCKS if classes % each == 0), _TOP_K_BLOCKS[0])
  if classes < 4 * k * size:
    return tuple(tf.math.top_k(x, k))
  whole = classes - classes % size
  grid = tf.reshape(x[:, :whole], [-1, whole // size, size])
  chosen = tf.sort(tf.math.top_k(tf.reduce_max(grid, axis=-1), k).indices)
  inside = tf.reshape(tf.gather(grid, chosen, batch_dims=1), [-1, k * size])
  values, places = tf.math.top_k(tf.concat([inside, x[:, whole:]], axis=1), k)
  starts = tf.pad(chosen * size, [[0, 0], [0, 1]], constant_values=whole)
  return values, tf.gather(starts, places // size, batch_dims=1) + places % size
