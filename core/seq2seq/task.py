"""The task of turning one text into another."""

from collections.abc import Sequence
from typing import Any, Self

import sacrebleu
import tensorflow as tf

from zoo.core import (
  base_model,
  codec_task,
  data,
  hyperparams,
  metrics,
  search,
  token_metrics,
)
from zoo.core.config import checks
from zoo.core.exporting import graph_text, graph_tokenizers, network, signatures
from zoo.core.nested_map import NestedMap
from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.core.seq2seq.model import EncoderDecoder

# Short sources may have outputs that a ratio alone would cut off.
_LENGTH_ALLOWANCE = 10


class Seq2SeqTask(codec_task.GeneratingTask):
  """Trains an encoder-decoder on pairs of texts, and scores its outputs with sacreBLEU."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    EncoderDecoder.DefineParts(p)
    p.codec = Seq2SeqCodec.Params()
    p.Define(
      'vocab_size',
      None,
      "Rows of the target's tables; None for its tokenizer's size.",
      validator=checks.POSITIVE_INT,
    )
    p.decode.Define(
      'max_length_ratio',
      None,
      f'Also limits an output to this times its source, plus {_LENGTH_ALLOWANCE}.',
      validator=checks.POSITIVE,
    )
    p.decode.Define(
      'bleu_tokenizer',
      '13a',
      "sacreBLEU's tokenizer; none for text that is already split.",
      validator=checks.OneOf(('13a', 'none', 'intl', 'char', 'zh')),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('model', self.ModelParams(), scoped=False)

  def ModelParams(self) -> Any:
    """The network's params, with the sizes that the codec decides."""
    p, source, target = self.params, self.codec.source_tokenizer, self.codec.target_tokenizer
    model = hyperparams.CopyFieldsSubsetTo(
      p, EncoderDecoder.Params(), ['encoder', 'decoder', 'softmax', 'target_emb', 'source_emb']
    )
    return model.Set(
      source_vocab_size=None if source is target else source.vocab_size,
      target_vocab_size=target.TableRows(p.vocab_size),
      num_sources=self.codec.num_sources,
    )

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    return self.model.FProp(theta.model, input_batch)

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    target = input_batch.tgt
    return token_metrics.TokenMetrics(
      self.model.softmax, theta.model.softmax, predictions.logits, target.labels, target.weights
    )

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    logits = self.ComputePredictions(theta, input_batch).logits
    return tf.reduce_sum(
      token_metrics.LabelLogProbs(logits, input_batch.tgt.labels) * input_batch.tgt.weights, axis=1
    )

  def SearchProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    special = self.codec.target_tokenizer.special
    return self.model.SearchProblem(
      theta.model, input_batch, special.bos, special.eos, self.MaxLengths(input_batch)
    )

  def MaxLengths(self, input_batch: NestedMap) -> tf.Tensor:
    """[B] limits on the outputs. Each depends only on its own row."""
    p = self.params.decode
    lengths = tf.reduce_sum(1 - input_batch.src.paddings, axis=1)
    limits = tf.fill(tf.shape(lengths), p.max_new_tokens)
    if p.max_length_ratio is None:
      return limits
    return tf.minimum(limits, tf.cast(lengths * p.max_length_ratio, tf.int32) + _LENGTH_ALLOWANCE)

  def IdsToText(self, ids: Sequence[int]) -> str:
    return data.OneLine(self.codec.target_tokenizer.Decode(ids))

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    out = super().DecodeWithTheta(theta, input_batch)
    if 'reference' in input_batch:
      out |= {name: input_batch[name] for name in ('example_id', 'source_text', 'reference')}
      first = input_batch.Transform(lambda x: x[:1])
      probs = tf.cast(self.ComputePredictions(theta, first).source_probs[0], tf.float32)
      out['attention'] = tf.boolean_mask(tf.reduce_mean(probs, axis=0), first.tgt.weights[0] > 0)
    return out

  def TextForm(self) -> signatures.TextForm:
    codec, prefix = self.codec, self.params.codec.prefix.strip()
    *sources, target = codec.TokenFields().values()
    in_graph = {each: graph_tokenizers.Of(each) for each in (sources[0], target)}

    def Encode(tokenizer: data.Tokenizer, text: tf.Tensor) -> NestedMap:
      ids = in_graph[tokenizer].Encode(text)
      ids = tf.concat([ids, graph_text.Repeated([tokenizer.special.eos], ids)], axis=1)
      return graph_text.Pad(graph_text.Limited(ids, codec.params.max_tokens), tokenizer.special.pad)

    def Answer(*texts: tf.Tensor) -> signatures.Outputs:
      first, *others = map(graph_text.OneLine, texts)
      first = tf.where(first == '', first, f'{prefix} ' + first) if prefix else first
      src, *extra_src = map(Encode, sources, [first, *others])
      found = self.Serve(self.theta, NestedMap(src=src, extra_src=extra_src))
      text = graph_text.OneLine(in_graph[target].Decode(signatures.BestIds(found)))
      return {'text': text, 'score': found['scores'][:, 0]}

    return signatures.TextForm(Answer, len(sources), list(in_graph.values()))

  def Network(self) -> network.Network:
    return self._NetworkOf(self.model)

  def _NetworkOf(self, model: EncoderDecoder) -> network.Network:
    p, codec = self.params, self.codec
    source, target = (model.children[model.EmbeddingOwner(x)] for x in ('source', 'target'))
    return network.Network(
      encoder=network.Side(model.encoder, source, codec.source_tokenizer),
      decoder=network.Side(model.decoder, target, codec.target_tokenizer),
      softmax=model.softmax,
      max_positions=max(p.codec.max_tokens, p.decode.max_new_tokens),
    )

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    return super().CreateDecoderMetrics() | {
      'bleu': metrics.SacreBleuMetric(
        sacrebleu.BLEU(tokenize=self.params.decode.bleu_tokenizer, force=True)
      ),
      'chrf': metrics.SacreBleuMetric(sacrebleu.CHRF()),
      'exact_match': metrics.AverageMetric(),
      'samples': metrics.Samples(),
      'attention': metrics.Heatmap(),
    }

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, Any], decode_metrics_dict: dict[str, Any]
  ) -> list[tuple[Any, Any]]:
    out, measured = decode_out_dict, decode_metrics_dict
    outputs = [predictions[0].text for predictions in self.ReadOut(out)]
    numbers = (out['example_id'] + 1).tolist()
    measured['num_samples_in_batch'].Update(len(outputs))
    measured['attention'].Update(out['attention'])
    for number, source, reference, output in zip(
      numbers, out['source_text'], out['reference'], outputs, strict=True
    ):
      measured['bleu'].Update(reference.decode(), output)
      measured['chrf'].Update(reference.decode(), output)
      measured['exact_match'].Update(reference.decode() == output)
      measured['samples'].Update(number, source.decode(), output, reference.decode())
    return list(zip(numbers, outputs, strict=True))
