"""Prompts to continuations within a graph, for SavedModels."""

from collections.abc import Callable

import tensorflow as tf

from zoo.core.codec_task.stopping import StopStrings
from zoo.core.nested_map import NestedMap
from zoo.core.serving import graph_text, graph_tokenizers, signatures
from zoo.tasks.lm.codec import TextCodec


def OnPrompts(
  codec: TextCodec, stops: StopStrings, search: Callable[[NestedMap], signatures.Outputs]
) -> signatures.TextForm:
  """Encodes prompts as the codec does, gives the batch to `search`, and spells its best output."""
  special = codec.tokenizer.special
  in_graph = graph_tokenizers.Of(codec.tokenizer)
  if codec.params.chat_template:
    raise graph_text.NoGraphFormError('task.codec.chat_template cannot be rendered in a graph')

  def Answer(prompts: tf.Tensor) -> signatures.Outputs:
    ids = in_graph.Encode(prompts + codec.params.separator)
    starts = tf.cast(codec.starts_prompts | (ids.row_lengths() == 0), tf.int64)
    marks = tf.RaggedTensor.from_row_lengths(tf.repeat(special.bos, tf.reduce_sum(starts)), starts)
    ids = graph_text.Limited(tf.concat([marks, ids], axis=1), codec.max_positions)
    found = search(NestedMap(prompt=graph_text.Pad(ids, special.pad, left=True)))
    made = graph_text.Without(signatures.BestIds(found), codec.eos_ids)
    text = in_graph.Decode(tf.concat([graph_text.Repeated(codec.lead_in, made), made], axis=1))
    text = tf.strings.substr(text, len(codec.tokenizer.Decode(codec.lead_in).encode()), -1)
    if stops.strings:
      text = tf.strings.regex_replace(text, f'(?s){graph_text.AnyOf(stops.strings)}.*', '')
    return {'text': text, 'score': found['scores'][:, 0]}

  return signatures.TextForm(Answer, 1, [in_graph])
