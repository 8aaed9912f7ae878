"""A sentence model outside Python: on raw text in a SavedModel, and in LiteRT."""

from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

from zoo.core.nested_map import NestedMap
from zoo.core.serving import (
  example_script,
  graph_text,
  graph_tokenizers,
  litert_form,
  signatures,
  standalone_tokenizers,
)
from zoo.core.system.json_value import Json
from zoo.tasks.bert.codec import BertCodec
from zoo.tasks.bert.tokenizer import Framed


def OnTexts(
  codec: BertCodec,
  num_texts: int,
  answer: Callable[[NestedMap], signatures.Outputs],
  prompt: str = '',
) -> signatures.TextForm:
  """Cuts and frames one or two texts as the codec does, and gives the batch to `answer`."""
  tokenizer = codec.tokenizer
  in_graph = graph_tokenizers.Of(tokenizer, decodes=False)
  room = codec.params.max_length - tokenizer.NumSpecialTokens(num_texts)
  frame = _Template(codec, num_texts)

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


def ForLiteRt(
  codec: BertCodec,
  num_texts: Sequence[int],
  answer: Callable[[NestedMap], signatures.Outputs],
  settings: Mapping[str, Json],
) -> litert_form.LiteRtForm:
  """Takes `ids` and `segment_ids`, and gives the batch to `answer`.

  Args:
    codec: How texts are cut and framed.
    num_texts: The numbers of texts that an input may have.
    answer: Maps a batch to the outputs.
    settings: What else the example needs to know of the task.
  """

  def Answer(ids: tf.Tensor, segment_ids: tf.Tensor) -> signatures.Outputs:
    return answer(NestedMap(litert_form.Unpadded(ids), segment_ids=segment_ids))

  tokenizer = standalone_tokenizers.Of(codec.tokenizer)
  frames = {count: _Template(codec, count) for count in num_texts}
  return litert_form.LiteRtForm(
    [litert_form.IdsSpec('ids'), litert_form.IdsSpec('segment_ids')],
    Answer,
    example_script.Call('zoo.tasks.bert.standalone.TextAnswerer', example_script.MODEL, tokenizer),
    {
      'max_length': codec.params.max_length,
      'templates': {
        str(n): list(zip(x.ids, x.segment_ids, strict=True)) for n, x in frames.items()
      },
      'prompt': '',
      'strip': True,
      **settings,
    },
  )


def _Template(codec: BertCodec, num_texts: int) -> Framed:
  """Each text is one negative id here, which shows where it goes among the special tokens."""
  return codec.tokenizer.Frame(*([~i] for i in range(num_texts)))


def _Head(rows: tf.RaggedTensor, limits: tf.Tensor) -> tf.RaggedTensor:
  return tf.ragged.boolean_mask(rows, tf.ragged.range(rows.row_lengths()) < limits[:, None])
