"""Decoding all of a window with timestamps. Shapes: B rows, R of them unfinished, L tokens.

Whisper may stop after a segment and name only the time at which the next one starts. The rest of
the window is then decoded in a further pass, from the end of the last whole segment.
"""

from collections.abc import Callable

import tensorflow as tf

from zoo.core.graph import loops, paddings
from zoo.core.nested_map import NestedMap

# Maps [R] row numbers, [R] frames to skip and [R] languages, which are -1 where none is known yet,
# to the best outputs: [R, L] `ids`, and [R] `lengths`, `scores` and `languages`.
Pass = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], NestedMap]
_GAP = -1


def Run(decode: Pass, frames: tf.Tensor, first_timestamp: int, eos: int) -> NestedMap:
  """Joins as many passes as each row needs for its [B] `frames` of sound.

  The result has the fields of a pass, with the score of the first. Its timestamps count from the
  start of the window.
  """
  batch = tf.size(frames)

  def Step(v: NestedMap) -> NestedMap:
    skipped, places = tf.gather(v.skipped, v.rows), v.rows[:, None]
    found = decode(v.rows, skipped, tf.gather(v.languages, v.rows))
    kept, advance = _WholeSegments(found.ids, found.lengths, first_timestamp, eos)
    ids = tf.where(found.ids >= first_timestamp, found.ids + skipped[:, None], found.ids)
    ids = tf.where(tf.sequence_mask(kept, tf.shape(ids)[1]), ids, _GAP)
    added = tf.tensor_scatter_nd_update(tf.fill([batch, tf.shape(ids)[1]], _GAP), places, ids)
    scores = tf.where(skipped == 0, found.scores, 0.0)
    goes_on = (advance > 0) & (skipped + advance < tf.gather(frames, v.rows))
    return NestedMap(
      rows=tf.boolean_mask(v.rows, goes_on),
      skipped=tf.tensor_scatter_nd_add(v.skipped, places, advance),
      languages=tf.tensor_scatter_nd_update(v.languages, places, found.languages),
      scores=tf.tensor_scatter_nd_add(v.scores, places, scores),
      ids=tf.concat([v.ids, added], axis=1),
    )

  start = NestedMap(
    rows=tf.range(batch),
    skipped=tf.zeros([batch], tf.int32),
    languages=tf.fill([batch], -1),
    scores=tf.zeros([batch]),
    ids=tf.zeros([batch, 0], tf.int32),
  )
  invariants = start.Transform(lambda x: tf.TensorShape([None] * x.shape.rank))
  end = loops.WhileLoop(lambda v: tf.size(v.rows) > 0, Step, start, shape_invariants=invariants)
  ids, lengths = paddings.KeptInRows(end.ids, end.ids != _GAP, eos)
  return NestedMap(ids=ids, lengths=lengths, scores=end.scores, languages=end.languages)


def _WholeSegments(
  ids: tf.Tensor, lengths: tf.Tensor, first_timestamp: int, eos: int
) -> tuple[tf.Tensor, tf.Tensor]:
  """How many of each row's tokens to keep, and the frame of its next pass; 0 if it needs none."""
  positions = tf.range(tf.shape(ids)[1])
  is_real = (positions < lengths[:, None]) & (ids != eos)
  lengths = tf.reduce_sum(tf.cast(is_real, tf.int32), axis=1)
  is_time = is_real & (ids >= first_timestamp)
  # Two times in a row are the end of one segment and the start of the next.
  is_between = is_time & tf.pad(is_time[:, 1:], [[0, 0], [0, 1]])
  last_end = tf.reduce_max(tf.where(is_between, positions, -1), axis=1)
  ends_in_time = tf.reduce_any(is_time & (positions == lengths[:, None] - 1), axis=1)
  is_done = (last_end < 0) | (ends_in_time & (last_end < lengths - 2))
  frame = tf.gather(ids, tf.maximum(last_end, 0), batch_dims=1) - first_timestamp
  return tf.where(is_done, lengths, last_end + 1), tf.where(is_done, 0, frame)
