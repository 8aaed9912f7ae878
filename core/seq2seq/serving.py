"""An encoder-decoder outside Python: in a SavedModel, in LiteRT, and as other engines see it."""

from collections.abc import Callable

import tensorflow as tf

from zoo.core import data, errors
from zoo.core.nested_map import NestedMap
from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.core.seq2seq.model import EncoderDecoder
from zoo.core.serving import (
  example_script,
  graph_text,
  graph_tokenizers,
  litert_form,
  network,
  signatures,
  standalone_tokenizers,
)
from zoo.core.transformer.trunk import TransformerTrunk


def OnTexts(
  codec: Seq2SeqCodec, search: Callable[[NestedMap], signatures.Outputs]
) -> signatures.TextForm:
  """Encodes texts as the codec does, gives the batch to `search`, and spells its best output."""
  prefix = codec.params.prefix.strip()
  *sources, target = codec.TokenFields().values()
  in_graph = {each: graph_tokenizers.Of(each) for each in (sources[0], target)}

  def Encode(tokenizer: data.Tokenizer, text: tf.Tensor) -> NestedMap:
    ids = in_graph[tokenizer].Encode(text)
    ids = tf.concat([graph_text.Repeated(codec.FirstIds(tokenizer), ids), ids], axis=1)
    if codec.params.cut_sources:
      ids = ids[:, : codec.params.max_tokens - 1]
    ids = tf.concat([ids, graph_text.Repeated([tokenizer.special.eos], ids)], axis=1)
    return graph_text.Pad(graph_text.Limited(ids, codec.params.max_tokens), tokenizer.special.pad)

  def Tidy(text: tf.Tensor) -> tf.Tensor:
    return text if codec.params.keep_white_space else graph_text.OneLine(text)

  def Answer(*texts: tf.Tensor) -> signatures.Outputs:
    first, *others = (tf.where(graph_text.IsBlank(each), '', Tidy(each)) for each in texts)
    first = tf.where(first == '', first, f'{prefix} ' + first) if prefix else first
    src, *extra_src = map(Encode, sources, [first, *others])
    found = search(NestedMap(src=src, extra_src=extra_src))
    text = Tidy(in_graph[target].Decode(signatures.BestIds(found)))
    return {'text': text, 'score': found['scores'][:, 0]}

  return signatures.TextForm(Answer, len(sources), list(in_graph.values()))


def ForLiteRt(
  codec: Seq2SeqCodec, search: Callable[[NestedMap], signatures.Outputs]
) -> litert_form.LiteRtForm:
  """Takes the `ids` of a source, with `ids_1` and so on for further ones, and runs `search`."""
  p, (*sources, target) = codec.params, codec.TokenFields().values()
  names = ['ids', *(f'ids_{i}' for i in range(1, len(sources)))]

  def Search(*ids: tf.Tensor) -> signatures.Outputs:
    src, *extra_src = map(litert_form.Unpadded, ids)
    return search(NestedMap(src=src, extra_src=extra_src))

  tokenizers = map(standalone_tokenizers.Of, dict.fromkeys([sources[0], target]))
  return litert_form.LiteRtForm(
    list(map(litert_form.IdsSpec, names)),
    Search,
    example_script.Call(
      'zoo.core.seq2seq.standalone.Translator', example_script.MODEL, *tokenizers
    ),
    {
      'inputs': names,
      'prefix': p.prefix.strip(),
      'first_ids': list(map(codec.FirstIds, sources)),
      'eos_ids': [each.special.eos for each in sources],
      'max_tokens': p.max_tokens,
      'cut_sources': p.cut_sources,
      'keep_white_space': p.keep_white_space,
    },
  )


def Network(model: EncoderDecoder, codec: Seq2SeqCodec, max_new_tokens: int) -> network.Network:
  for part in (model.encoder, model.decoder):
    if not isinstance(part, TransformerTrunk):
      raise errors.NotSupportedError(
        f'{part.path} is a {type(part).__name__}, but other engines run only Transformers. A '
        'SavedModel can hold it: leave out --format.'
      )
  source, target = (model.children[model.EmbeddingOwner(side)] for side in ('source', 'target'))
  return network.Network(
    encoder=network.Side(model.encoder, source, codec.source_tokenizer),
    decoder=network.Side(model.decoder, target, codec.target_tokenizer),
    softmax=model.softmax,
    max_positions=max(codec.params.max_tokens, max_new_tokens),
    source_bos=next(iter(codec.FirstIds(codec.source_tokenizer)), None),
  )
