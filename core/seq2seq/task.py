"""The task of turning one text into another."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import sacrebleu
import tensorflow as tf

from zoo.core import base_model, codec_task, hyperparams, metrics, search
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics
from zoo.core.seq2seq import scoring, serving
from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.core.seq2seq.model import EncoderDecoder
from zoo.core.serving import litert_form, network, signatures
from zoo.core.serving.limits import OutputLimit

# Short sources may have outputs that a ratio alone would cut off.
_LENGTH_ALLOWANCE = 10


class Seq2SeqTask(codec_task.GeneratingTask):
  """Trains an encoder-decoder on pairs of texts, and scores its outputs with sacreBLEU."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    EncoderDecoder.DefineParts(p)
    p.codec = Seq2SeqCodec.Params()
    p.Define(
      'vocab_size',
      None,
      "The number of rows in the target's embeddings and softmax; None for the size of its "
      'tokenizer.',
      validator=checks.POSITIVE_INT,
    )
    p.decode.Define(
      'max_length_ratio',
      None,
      f"Limits an output to this times its source's length, plus {_LENGTH_ALLOWANCE} tokens.",
      validator=checks.POSITIVE,
    )
    p.decode.Define(
      'bleu_tokenizer',
      '13a',
      'The tokenizer of sacreBLEU: 13a, intl, char or zh; none for text that is already '
      'tokenized; or auto to suit the references.',
      validator=checks.OneOf(('13a', 'none', 'intl', 'char', 'zh', 'auto')),
    )
    p.decode.Define('rouge', False, 'Also scores outputs by ROUGE, as suits summaries.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('model', self.ModelParams(), scoped=False)

  def ModelParams(self) -> hyperparams.Params:
    """Returns the params of the `EncoderDecoder`, with the sizes that the codec decides."""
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

  def LogitWeights(self, input_batch: NestedMap) -> tf.Tensor:
    return input_batch.tgt.weights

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
    """Returns the [B] limits on the lengths of the outputs. Each depends only on its own row."""
    return self._MaxLengths(input_batch.src.paddings)

  def IdsToText(self, ids: Sequence[int]) -> str:
    return self.codec.OutputText(ids)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    out = super().DecodeWithTheta(theta, input_batch)
    if 'reference' in input_batch:
      out |= {name: input_batch[name] for name in ('example_id', 'source_text', 'reference')}
      first = input_batch.Transform(lambda x: x[:1])
      if (probs := self.ComputePredictions(theta, first).source_probs) is not None:
        mean = tf.reduce_mean(tf.cast(probs[0], tf.float32), axis=0)
        is_real = first.tgt.weights[0] > 0
        out['attention'] = tf.boolean_mask(mean, is_real)
        out['attention_rows'] = tf.boolean_mask(first.tgt.labels[0], is_real)
        out['attention_columns'] = tf.boolean_mask(first.src.ids[0], first.src.paddings[0] == 0)
    return out

  def TextForm(self) -> signatures.TextForm:
    return serving.OnTexts(self.codec, lambda batch: self.Serve(self.theta, batch))

  def Network(self) -> network.Network:
    return serving.Network(self.model, self.codec, self.params.decode.max_new_tokens)

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    return super().CreateDecoderMetrics() | {
      **{kind: scoring.Rouge(kind) for kind in self._RougeKinds()},
      'bleu': scoring.Bleu(self.params.decode.bleu_tokenizer),
      'chrf': metrics.SacreBleuMetric(sacrebleu.CHRF()),
      'exact_match': metrics.AverageMetric(),
      'samples': metrics.Samples(),
      'attention': metrics.Heatmap(),
      'predictions': metrics.Predictions('sentence_chrf'),
    }

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[int, str]]:
    out, measured = decode_out_dict, decode_metrics_dict
    best = [predictions[0] for predictions in self.ReadOut(out)]
    numbers = (out['example_id'] + 1).tolist()
    measured['num_samples_in_batch'].Update(len(best))
    if 'attention' in out:
      self._KeepAttention(out, measured['attention'])
    sources, references = ([x.decode() for x in out[key]] for key in ('source_text', 'reference'))
    chrf = sacrebleu.CHRF()
    for number, source, reference, each in zip(numbers, sources, references, best, strict=True):
      for name in ('bleu', 'chrf', *self._RougeKinds()):
        measured[name].Update(reference, each.text)
      measured['exact_match'].Update(reference == each.text)
      measured['samples'].Update(number, source, each.text, reference)
      if table := measured.get('predictions'):
        quality = chrf.sentence_score(each.text, [reference]).score
        table.Update(number - 1, source, reference, each.text, each.score, quality)
    return [(number, each.text) for number, each in zip(numbers, best, strict=True)]

  def _KeepAttention(self, out: dict[str, np.ndarray], heatmap: metrics.BaseMetric) -> None:
    matrix, columns = out['attention'], out.get('attention_columns', ())
    if not 0 < len(columns) <= matrix.shape[1]:  # The encoder has changed the source's length.
      heatmap.Update(matrix)
      return
    sides = (
      (self.codec.target_tokenizer, out['attention_rows']),
      (self.codec.source_tokenizer, columns),
    )
    tokens = [[_Token(tokenizer.pieces, i) for i in ids] for tokenizer, ids in sides]
    heatmap.Update(matrix[:, : len(columns)], *tokens)

  def _LiteRtForm(self) -> litert_form.LiteRtForm:
    return serving.ForLiteRt(self.codec, lambda batch: self.Serve(self.theta, batch))

  def _OutputLimit(self) -> OutputLimit:
    p = self.params.decode
    return OutputLimit(p.max_new_tokens, p.max_length_ratio, _LENGTH_ALLOWANCE)

  def _MostSteps(self, input_batch: NestedMap) -> tf.Tensor | int:
    if type(self).MaxLengths is not Seq2SeqTask.MaxLengths:
      return super()._MostSteps(input_batch)
    return self._MaxLengths(tf.zeros([1, tf.shape(input_batch.src.paddings)[1]]))[0]

  def _RougeKinds(self) -> tuple[str, ...]:
    return scoring.ROUGE_KINDS if self.params.decode.rouge else ()


def _Token(pieces: Sequence[str], i: int) -> str:
  return pieces[i] if i < len(pieces) else str(i)
