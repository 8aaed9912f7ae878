"""T5's tokenizer in a graph, for SavedModels."""

from collections.abc import Mapping

import tensorflow as tf

from zoo.core import data
from zoo.core.serving import graph_text, graph_tokenizers


class WithSentinels(graph_tokenizers.SentencePiece):
  """Reads and writes `<extra_id_0>` and its like, as `T5Tokenizer` does."""

  def __init__(self, tokenizer: data.SentencePiece, marks: Mapping[str, int]) -> None:
    super().__init__(tokenizer)
    self._marks = graph_text.Marks(marks)
    spelled = {i: mark for mark, i in marks.items()}
    self._spellings = tuple(spelled.get(i, '') for i in range(tokenizer.vocab_size))
    self._unknown = tokenizer.special.unk

  def Encode(self, text: tf.Tensor) -> tf.RaggedTensor:
    return self._marks.Encode(text, super().Encode)

  def Decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
    ids = tf.ragged.boolean_mask(ids, ids < len(self._spellings))
    ids = graph_text.Without(ids, [self._unknown])
    spellings, rows = tf.gather(tf.constant(list(self._spellings)), ids.values), ids.value_rowids()
    # A run is one sentinel, or all the pieces of a row between two.
    marks = tf.cast(spellings != '', tf.int64)
    runs = tf.unique(2 * (tf.cumsum(marks) + rows) - marks, tf.int64).idx
    plain = tf.RaggedTensor.from_value_rowids(tf.where(marks > 0, self._size, ids.values), runs)
    starts = plain.row_starts()
    parts = super().Decode(plain) + tf.gather(spellings, starts)
    by_row = tf.RaggedTensor.from_value_rowids(parts, tf.gather(rows, starts), ids.nrows())
    return tf.strings.reduce_join(tf.ragged.boolean_mask(by_row, by_row != ''), 1, separator=' ')
