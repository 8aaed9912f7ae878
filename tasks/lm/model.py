"""The language-model task."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, errors, hyperparams, layers, metrics, search
from zoo.core.codec_task import stopping
from zoo.core.config import checks, tree
from zoo.core.graph import stored
from zoo.core.nested_map import NestedMap
from zoo.core.nn import interfaces, token_metrics
from zoo.core.serving import network, signatures
from zoo.core.serving.limits import OutputLimit
from zoo.core.transformer.trunk import TransformerTrunk
from zoo.tasks.lm import serving
from zoo.tasks.lm.codec import TextCodec

# In longer rows, attention works in blocks.
_LONG_ROW, _QUERY_BLOCK = 1024, 256


class LanguageModelTask(codec_task.GeneratingTask):
  """Predicts each token from those before it in its document, and continues prompts."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Set(name='lm', codec=TextCodec.Params(), decoder=TransformerTrunk.Params())
    p.decoder.stack.Set(mask_self_atten=True, packed_input=True)
    p.Define('softmax', layers.SharedSoftmaxLayer.Params(), 'The template of the output layer.')
    p.Define(
      'emb',
      None,
      "The template of the token embeddings; None to tie them to the softmax's weights.",
      validator=checks.TEMPLATE,
    )
    p.Define(
      'vocab_size',
      None,
      'The number of rows in the embeddings and the softmax; None for the size of the tokenizer.',
      validator=checks.POSITIVE_INT,
    )
    p.decode.Define(
      'stop',
      [],
      'Stop strings: texts that end an output, and are left out of it.',
      validator=checks.That(_AreTexts, 'a list of texts that are not empty'),
    )
    p.decode.search.beam_size = 1
    p.eval.decoder_samples_per_summary = 4
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, tokenizer = self.params, self.codec.tokenizer
    if not p.decoder.stack.mask_self_atten:
      raise errors.BadValueError('A language model needs task.decoder.stack.mask_self_atten.')
    dim, size = p.decoder.stack.mdl_dim, tokenizer.TableRows(p.vocab_size)
    decoder = p.decoder.Copy()
    if decoder.position_tpl is not None and 'max_positions' in decoder.position_tpl:
      decoder.position_tpl.max_positions = self.codec.max_positions
    if self.codec.row_length > _LONG_ROW and not p.train.xla:
      for _, node in tree.Subtrees(decoder):
        if 'query_block_size' in node and node.query_block_size is None:
          node.query_block_size = _QUERY_BLOCK
    self.CreateChild('decoder', decoder)
    self.CreateChild('softmax', p.softmax.Copy().Set(input_dim=dim, num_classes=size))
    if p.emb is not None:
      self.CreateChild('emb', p.emb.Copy().Set(vocab_size=size, embedding_dim=dim))
    elif not isinstance(self.softmax, interfaces.Embedding):
      raise errors.BadValueError(
        f'A {type(self.softmax).__name__} has no embeddings to share: set task.emb.'
      )
    self.stops = stopping.StopStrings(
      [p.decode.stop] if isinstance(p.decode.stop, str) else p.decode.stop
    )
    self._listener: Callable[[str], bool | None] | None = None
    self._watch = stored.Callback(self._Watch, tf.int32, tf.bool)

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, T, V] `logits`, from `ids`, any `paddings` on the right, and any segments."""
    hidden = self.decoder.FProp(
      theta.decoder,
      self._Embed(theta, input_batch.ids),
      input_batch.get('paddings'),
      segment_ids=input_batch.get('segment_ids'),
      segment_pos=input_batch.get('segment_pos'),
    ).hidden
    return NestedMap(logits=self.softmax.Logits(theta.softmax, hidden))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    reported, per_example = token_metrics.TokenMetrics(
      self.softmax, theta.softmax, predictions.logits, input_batch.labels, input_batch.weights
    )
    if 'log_pplx' in reported and 'num_bytes' in input_batch:
      nats, tokens = reported['log_pplx']
      size = tf.cast(tf.reduce_sum(input_batch.num_bytes), nats.dtype)
      reported['bits_per_byte'] = tf.math.divide_no_nan(nats * tokens / math.log(2), size), size
    return reported, per_example

  def LogitWeights(self, input_batch: NestedMap) -> tf.Tensor:
    return input_batch.weights

  def DeriveScores(self, means: Mapping[str, float]) -> dict[str, float]:
    return {'perplexity': float(np.exp(means['log_pplx']))}

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    logits = self.ComputePredictions(theta, input_batch).logits
    log_probs = token_metrics.LabelLogProbs(logits, input_batch.labels)
    return tf.reduce_sum(log_probs * input_batch.weights, axis=1)

  def SearchProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    # One more column of padding leaves something to read even if every prompt is a single token.
    ids = tf.pad(input_batch.prompt.ids, [[0, 0], [1, 0]])
    paddings = tf.pad(input_batch.prompt.paddings, [[0, 0], [1, 0]], constant_values=1)
    rows, start = tf.shape(ids)[0], tf.shape(ids)[1] - 1

    def Extend(
      ids: tf.Tensor, t: tf.Tensor | int, state: NestedMap, paddings: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, NestedMap]:
      inputs = self._Embed(theta, ids)
      return self.decoder.ExtendStep(theta.decoder, inputs, None, None, state, t, paddings)

    def Step(
      ids: tf.Tensor, t: tf.Tensor, state: NestedMap, _: NestedMap
    ) -> tuple[tf.Tensor, NestedMap]:
      hidden, state = Extend(ids[:, None], start + t, state)
      return self.softmax.Logits(theta.softmax, hidden[:, 0]), state

    empty = self.decoder.InitStates(theta.decoder, rows)
    return search.Problem(
      step=Step,
      first_ids=ids[:, -1],
      state=Extend(ids[:, :-1], 0, empty, paddings[:, :-1])[1],
      shared=NestedMap(),
      max_lengths=self._MaxLengths(paddings),
      eos_ids=self.codec.eos_ids,
      context=tf.where(paddings > 0, -1, ids),
      max_steps=min(self.params.decode.max_new_tokens, self.codec.max_positions),
      preallocate=self.decoder.Preallocate,
    )

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    def ShouldStop(rows: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
      return tf.reshape(self._watch(tokens), tf.shape(rows))

    problem = attrs.evolve(
      self._RuledProblem(theta, input_batch),
      row_keys=input_batch.get('example_id'),
      # Calling Python for each token would stall a GPU, so it is only done for a reason.
      should_stop=ShouldStop if self.stops.strings or self._is_streaming else None,
    )
    out = self.search.Run(problem)._asdict()
    if 'reference' in input_batch:
      out |= {name: input_batch[name] for name in ('example_id', 'reference')}
      out |= {f'prompt_{name}': value for name, value in input_batch.prompt.items()}
    return out

  @contextlib.contextmanager
  def Streaming(self, listener: Callable[[str], bool | None]) -> Iterator[None]:
    self._listener = listener
    try:
      yield
    finally:
      self._listener = None

  @property
  def _is_streaming(self) -> bool:
    return self._listener is not None

  def IdsToText(self, ids: Sequence[int]) -> str:
    return self.stops.Cut(self.codec.OutputText(ids))

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    return super().CreateDecoderMetrics() | {
      'exact_match': _MeanIfAny(),
      'samples': metrics.Samples(),
      'predictions': metrics.Predictions(),
    }

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[int, str]]:
    out, measured = decode_out_dict, decode_metrics_dict
    best = [predictions[0] for predictions in self.ReadOut(out)]
    outputs = [each.text for each in best]
    numbers = (out['example_id'] + 1).tolist()
    measured['num_samples_in_batch'].Update(len(outputs))
    for i, (number, output) in enumerate(zip(numbers, outputs, strict=True)):
      prompt = self.codec.tokenizer.Decode(out['prompt_ids'][i][out['prompt_paddings'][i] == 0])
      texts = [prompt, output]
      if reference := out['reference'][i].decode():
        measured['exact_match'].Update(reference.strip() == output.strip())
        texts.append(reference)
      measured['samples'].Update(number, *(text.replace('\n', r'\n') for text in texts))
      if table := measured.get('predictions'):
        table.Update(number - 1, prompt, reference.strip(), output.strip(), best[i].score)
    return list(zip(numbers, outputs, strict=True))

  def TextForm(self) -> signatures.TextForm:
    return serving.OnPrompts(self.codec, self.stops, lambda batch: self.Serve(self.theta, batch))

  def Network(self) -> network.Network:
    side = network.Side(self.decoder, self.children[self._table], self.codec.tokenizer)
    return network.Network(None, side, self.softmax, self.codec.max_positions)

  def _OutputLimit(self) -> OutputLimit:
    """The prompt and the output share the model's positions. The last token is never read."""
    return OutputLimit(self.params.decode.max_new_tokens, -1, self.codec.max_positions + 1)

  @property
  def _table(self) -> str:
    """The name of the child that embeds."""
    return 'softmax' if self.params.emb is None else 'emb'

  def _Embed(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    return self.children[self._table].EmbLookup(theta[self._table], ids)

  def _Watch(self, tokens: np.ndarray) -> np.ndarray:
    """Maps the [R, t] tokens so far to whether each row should end, as at a stop string."""
    texts = [self.codec.OutputText(row) for row in tokens.tolist()]
    if self._listener and self._listener(self.stops.Settled(texts[0])):
      return np.ones(len(tokens), bool)
    return np.array([self.stops.AreIn(text) for text in texts])


class _MeanIfAny(metrics.AverageMetric):
  """Documents have no answers to match, which is not a score of 0."""

  @property
  def value(self) -> float | None:  # type: ignore[override]
    return super().value if self.total_weight else None


def _AreTexts(value: str | Sequence[str]) -> bool:
  texts = value if isinstance(value, list | tuple) else [value]
  return all(isinstance(text, str) and text for text in texts)
