"""Whole texts to a batch within a graph, for SavedModels."""

from collections.abc import Callable

import tensorflow as tf

from zoo.core.nested_map import NestedMap
from zoo.core.serving import graph_text, graph_tokenizers, signatures
from zoo.tasks.bert.codec import BertCodec


def OnTexts(
  codec: BertCodec,
  num_texts: int,
  answer: Callable[[NestedMap], signatures.Outputs],
  prompt: str = '',
) -> signatures.TextForm:
  """Cuts and frames one or two texts as the codec does, and gives the batch to `answer`."""
  tokenizer = codec.tokenizer
  in_graph = graph_tokenizers.Of(tokenizer, decodes=False)
  room = codec.params.max_length - tokenizer.NumMarks(num_texts)
  # Each text is one negative id here, which shows where it goes among the marks.
  frame = tokenizer.Frame(*([~i] for i in range(num_texts)))

  def Answer(*texts: tf.Tensor) -> signatures.Outputs:
    first, *others = (in_graph.Encode(prompt + text if prompt else text) for text in texts)
    wanted = sum((each.row_lengths() for each in others), tf.zeros_like(first.row_lengths()))
    kept = [_Head(first, tf.maximum(room - wanted, (room + 1) // 2))]
    kept += [_Head(each, room - kept[0].row_lengths()) for each in others]
    parts = [kept[~i] if i < 0 else graph_text.Repeated([i], first) for i in frame.ids]
    segments = [tf.zeros_like(x) + i for x, i in zip(parts, frame.segment_ids, strict=True)]
    batch = graph_text.Pad(tf.concat(parts, axis=1), tokenizer.special.pad)
    batch.segment_ids = tf.concat(segments, axis=1).to_tensor()
    return answer(batch)

  return signatures.TextForm(Answer, num_texts, [in_graph])


def _Head(rows: tf.RaggedTensor, limits: tf.Tensor) -> tf.RaggedTensor:
  return tf.ragged.boolean_mask(rows, tf.ragged.range(rows.row_lengths()) < limits[:, None])
