"""The hot operations of training and decoding, with hand-written gradients where those are faster.

Each is held to a plain reference by `kernels_test.py`. The gradients are first-order only.
"""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from zoo.core.graph import forms, shapes

_DROPOUT_COLUMNS = 512
_TOP_K_BLOCKS = sorted(range(24, 400), key=lambda size: abs(size - 128))

WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor | tuple[tf.Tensor, ...]]]


def Widen(x: tf.Tensor) -> tf.Tensor:
  """Casts 16-bit floats to float32 and leaves wider types alone."""
  x = tf.convert_to_tensor(x)
  return tf.cast(x, tf.float32) if x.dtype.size < 4 else x


def AddBias(x: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
  """Adds a vector along the last axis."""
  return _Adding(tf.nn.bias_add, x, b)


def Add(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
  """`x + y`, where `y` broadcasts to the shape of `x`."""
  return _Adding(tf.add, x, y)


def _Adding(add: Callable[..., tf.Tensor], x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
  """TensorFlow would sum the gradient of a 16-bit `y` in 16 bits, in which 256 + 1 is 256."""

  @tf.custom_gradient
  def Run(x: tf.Tensor, y: tf.Tensor) -> WithGradient:
    def Gradient(dz: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      _, axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(dz), s1=tf.shape(y))
      return dz, tf.cast(tf.reshape(tf.reduce_sum(Widen(dz), axes), tf.shape(y)), y.dtype)

    return add(x, y), Gradient

  return add(x, y) if x.dtype.size >= 4 else Run(x, tf.convert_to_tensor(y))


def Scale(x: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
  """`x * factor` in at least float32, so that the factor's gradient is summed in that too."""
  wide = Widen(x)
  return tf.cast(wide * tf.cast(factor, wide.dtype), x.dtype)


def Gelu(x: tf.Tensor) -> tf.Tensor:
  @tf.custom_gradient
  def Run(x: tf.Tensor) -> WithGradient:
    twice_cdf = tf.math.erf(x * math.sqrt(0.5)) + 1

    def Gradient(dy: tf.Tensor) -> tf.Tensor:
      return dy * (0.5 * twice_cdf + x * tf.exp(-0.5 * x * x - 0.5 * math.log(2 * math.pi)))

    return (x * 0.5) * twice_cdf, Gradient  # LiteRT's converter knows GELU by this form.

  return Run(tf.convert_to_tensor(x))


def Swish(x: tf.Tensor) -> tf.Tensor:
  @tf.custom_gradient
  def Run(x: tf.Tensor) -> WithGradient:
    gate = tf.sigmoid(x)
    y = x * gate
    return y, lambda dy: dy * (gate + tf.raw_ops.SigmoidGrad(y=gate, dy=x))

  return Run(tf.convert_to_tensor(x))


def Clip(x: tf.Tensor, limit: float) -> tf.Tensor:
  """Clips to [-limit, limit]."""

  @tf.custom_gradient
  def Run(x: tf.Tensor) -> WithGradient:
    y = tf.clip_by_value(x, -limit, limit)
    return y, lambda dy: dy * tf.cast(tf.equal(x, y), dy.dtype)

  return Run(tf.convert_to_tensor(x))


def Lookup(table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
  """Rows of `table`, with a dense gradient: summing it with a tied softmax's is then cheap."""
  if form := forms.Of(table, forms.ScaledRows):
    return tf.gather(form.base, ids) * tf.cast(tf.gather(form.levels, ids), table.dtype)

  @tf.custom_gradient
  def Run(table: tf.Tensor) -> WithGradient:
    def Gradient(dy: tf.Tensor) -> tf.Tensor:
      rows = table.shape[0] or tf.shape(table)[0]
      return tf.cast(tf.math.unsorted_segment_sum(Widen(dy), ids, rows), dy.dtype)

    return tf.gather(table, ids), Gradient

  return Run(tf.convert_to_tensor(table))


def Normalize(x: tf.Tensor, scale: tf.Tensor, epsilon: float, center: bool) -> tf.Tensor:
  """Scales the last axis to unit variance (if `center`) or unit mean square, then by `scale`."""

  def Mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, axis=-1, keepdims=True)

  @tf.custom_gradient
  def Run(x: tf.Tensor, scale: tf.Tensor) -> WithGradient:
    centered = x - Mean(x) if center else x
    inverse = tf.math.rsqrt(Mean(tf.square(centered)) + epsilon)
    unit = centered * inverse

    def Gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      d_unit = dy * scale
      dx = d_unit - unit * Mean(d_unit * unit)
      d_scale = tf.reduce_sum(dy * unit, axis=list(range(x.shape.rank - scale.shape.rank)))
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
  def Run(x: tf.Tensor) -> WithGradient:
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
  # Sizes are read on the host, and a GPU would keep an int64 in its own memory.
  with tf.device('CPU:0'):
    size = tf.reduce_prod(tf.cast(shape, tf.int64))
    rows = (size + _DROPOUT_COLUMNS - 1) // _DROPOUT_COLUMNS
    count = tf.cast(_DROPOUT_COLUMNS + rows, tf.int32)
    start, end = tf.zeros([1], tf.int64), size[None]
  words = _RandomWords(count, seed)
  odd = tf.bitwise.bitwise_or(words, tf.constant(1, tf.uint32))
  of_columns, of_rows = odd[:_DROPOUT_COLUMNS], odd[_DROPOUT_COLUMNS:]
  numbers = tf.reshape(tf.expand_dims(of_rows, 1) * of_columns, [-1])
  keep = tf.reshape(tf.strided_slice(numbers, start, end), shape) <= int(keep_prob * tf.uint32.max)

  @tf.custom_gradient
  def Run(x: tf.Tensor) -> WithGradient:
    def Masked(y: tf.Tensor) -> tf.Tensor:
      # Waiting for `y` keeps only the bools in memory until the backward pass.
      with tf.control_dependencies([y]):
        return tf.ensure_shape(y * (tf.cast(keep, y.dtype) * (1 / keep_prob)), x.shape)

    return Masked(x), Masked

  return Run(x)


def _RandomWords(count: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
  if tf.__internal__.get_enclosing_xla_context():  # Its ops below would give other numbers.
    return tf.random.stateless_uniform([count], seed, None, None, tf.uint32, alg='philox')
  # That call spells out the first of these in dozens of ops, which take long to trace.
  key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=seed)
  return tf.raw_ops.StatelessRandomUniformFullIntV2(
    shape=[count], key=key, counter=counter, alg=tf.random.Algorithm.PHILOX.value, dtype=tf.uint32
  )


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
  def Run(logits: tf.Tensor) -> WithGradient:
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
