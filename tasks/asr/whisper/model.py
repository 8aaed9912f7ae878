"""Whisper's task. Shapes: B rows, P tokens of the prompt, L of a transcript, V classes."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, hyperparams, layers, metrics, nn, search
from zoo.core.config import checks
from zoo.core.graph.paddings import PaddingsFromLengths
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics
from zoo.core.serving import signatures
from zoo.core.transformer.trunk import TransformerTrunk
from zoo.tasks.asr import scoring, serving
from zoo.tasks.asr.whisper import passes
from zoo.tasks.asr.whisper.codec import WhisperCodec
from zoo.tasks.asr.whisper.encoder import WhisperEncoder
from zoo.tasks.asr.whisper.readout import WhisperReadout
from zoo.tasks.asr.whisper.search_rules import WhisperRules
from zoo.tasks.asr.whisper.tokenizer import NO_TIMESTAMPS, TRANSCRIBE, TRANSLATE

_IDS = checks.That(lambda ids: all(type(i) is int and i >= 0 for i in ids), 'a list of token ids')


class WhisperTask(codec_task.GeneratingTask):
  """Transcribes or translates speech. A prompt tells the decoder the language and the task."""

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='whisper', codec=WhisperCodec.Params())
    p.Set(encoder=WhisperEncoder.Params(), decoder=TransformerTrunk.Params())
    p.Define(
      'softmax',
      layers.SharedSoftmaxLayer.Params(),
      'The template of the output layer, whose weights are also the embeddings.',
    )
    p.Define(
      'vocab_size',
      51865,
      'The number of tokens, V, timestamps included.',
      validator=checks.POSITIVE_INT,
    )
    p.Define(
      'multilingual',
      True,
      'Whether the prompt names a language and a task. It is False for an English-only model.',
    )
    p.Define(
      'language', '', 'The language that is spoken, as a code such as de; empty to detect it.'
    )
    p.Define('translate', False, 'Translates the speech into English, rather than transcribing it.')
    p.Define(
      'alignment_heads',
      [],
      'The attention heads by which other programs time words. They are only kept for exports.',
    )
    p.decode.Define('timestamps', False, 'Also finds when each segment starts and ends.')
    p.decode.Define(
      'banned_first_ids', [], 'The ids that no output may start with.', validator=_IDS
    )
    p.decode.Define(
      'max_initial_timestamp',
      50,
      'The latest frame, of 20 ms, at which the first segment may start; None for any.',
      validator=checks.NON_NEGATIVE_INT,
    )
    scoring.DefineNormalization(p.decode)
    p.decode.Set(max_new_tokens=447, batching=data.FixedBatches.Params().Set(batch_size=6))
    p.decode.search.beam_size = 1
    p.train.early_stop.metric_history.Set(metric='wer', jobname='decoder_dev', minimize=True)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChild('encoder', p.encoder)
    self.CreateChild('decoder', p.decoder)
    classes = self.codec.tokenizer.TableRows(p.vocab_size)
    self.CreateChild(
      'softmax', p.softmax.Copy().Set(input_dim=self.decoder.OutputDim(), num_classes=classes)
    )
    self._CheckSizes()
    self._CheckOptions()

  def _CheckSizes(self) -> None:
    codec, rate = self.params.codec, self.params.encoder.frontend.sample_rate
    if codec.sample_rate != rate or codec.max_seconds * rate > self.encoder.num_samples:
      raise errors.BadValueError(
        f'The encoder takes at most {self.encoder.num_samples / rate:g} s at {rate:,} samples a '
        'second. Check task.codec.max_seconds and task.codec.sample_rate.'
      )
    if codec.max_tokens > (positions := self.params.decoder.position_tpl.max_positions):
      raise errors.BadValueError(
        f'task.codec.max_tokens is {codec.max_tokens:,}, but the decoder has only {positions:,} '
        'positions.'
      )

  def _CheckOptions(self) -> None:
    p, tokenizer = self.params, self.codec.tokenizer
    if p.decode.n_best:
      raise errors.NotSupportedError('Whisper gives one transcript, so leave out n_best.')
    if p.decode.rules.cls is not search.Rules:
      raise errors.NotSupportedError(
        f'Whisper has its own class of rules, so it cannot use {p.decode.rules.cls.__name__}.'
      )
    if not p.multilingual and (p.translate or p.language not in ('', 'en')):
      raise errors.BadValueError(
        'This model knows only English, so it cannot translate or take another task.language.'
      )
    if p.language and tokenizer.is_ready and p.language not in tokenizer.languages:
      raise errors.BadValueError(
        f'task.language is {p.language!r}, but the model has these codes: '
        f'{" ".join(sorted(tokenizer.languages))}.'
      )

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """The [B, L + 1, V] `logits` of each token of the transcript, and of its end."""
    encoded, target = self._Encode(theta, input_batch), input_batch.tgt
    prompt = self._Prompt(self._Languages(self._Unprompted(theta, encoded)), timestamps=False)
    ids = tf.concat([prompt, target.ids[:, 1:]], axis=1)
    paddings = tf.pad(target.paddings, [[0, 0], [prompt.shape[1] - 1, 0]])
    inputs = self.softmax.EmbLookup(theta.softmax, ids)
    hidden = self.decoder.Decode(theta.decoder, inputs, paddings, [encoded]).hidden
    return NestedMap(logits=self.softmax.Logits(theta.softmax, hidden[:, prompt.shape[1] - 1 :]))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    logits, target = predictions.logits, input_batch.tgt
    return token_metrics.TokenMetrics(
      self.softmax, theta.softmax, logits, target.labels, 1 - target.paddings
    )

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    logits, target = self.ComputePredictions(theta, input_batch).logits, input_batch.tgt
    log_probs = token_metrics.LabelLogProbs(logits, target.labels)
    return tf.reduce_sum(log_probs * (1 - target.paddings), axis=1)

  def SearchProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    """What follows the prompt. A batch may give [B] `languages` as ids, with -1 for unknown."""
    p = self.params
    problem = self._Unprompted(theta, self._Encode(theta, input_batch))
    languages = self._Languages(problem)
    if 'languages' in input_batch:
      languages = tf.where(input_batch.languages < 0, languages, input_batch.languages)
    prompt = self._Prompt(languages, p.decode.timestamps)
    fed = prompt.shape[1] - 1
    inputs = self.softmax.EmbLookup(theta.softmax, prompt[:, :fed])
    _, state = self.decoder.ExtendStep(
      theta.decoder, inputs, problem.shared.projected, problem.shared.paddings, problem.state, 0
    )
    room = min(p.decode.max_new_tokens, p.codec.max_tokens - prompt.shape[1])
    return attrs.evolve(
      problem,
      step=lambda ids, t, state, shared: problem.step(ids, fed + t, state, shared),
      first_ids=prompt[:, fed],
      state=state,
      max_lengths=tf.fill(tf.shape(languages), room),
      context=prompt,
      max_steps=room,
    )

  def IdsToText(self, ids: Sequence[int]) -> str:
    return self.codec.tokenizer.Decode(ids)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    carried = ('span', 'example_id', 'reference', 'file_name')
    out = {name: input_batch[name] for name in carried if name in input_batch}
    return out | self._Transcribe(theta, input_batch)

  def Inference(self) -> dict[str, signatures.Function]:
    """`serving_default` maps `waveforms` and their `lengths` to what `Serve` gives."""
    return serving.OnWaveforms(self.codec, signatures.OnArrays(self))

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """The [B] `text`, `language` and `score` of waveforms that fit in a window."""
    found, tokenizer = self._Transcribe(theta, input_batch), self.codec.tokenizer
    ids = tf.RaggedTensor.from_tensor(found.ids, found.lengths)
    pieces = tf.gather([*tokenizer.TextBytes(), b''], tf.minimum(ids, tokenizer.special.eos))
    text = tf.strings.unicode_transcode(tf.strings.reduce_join(pieces, axis=1), 'UTF-8', 'UTF-8')
    codes = tf.gather(list(tokenizer.languages), found.languages - tokenizer.special.bos - 1)
    return {'text': tf.strings.strip(text), 'language': codes, 'score': found.scores}

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    return super().CreateDecoderMetrics() | scoring.Metrics(self.params.decode.normalization)

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[int, str]]:
    best = [self.Combine([window])[0] for window in self.ReadOut(decode_out_dict)]
    return scoring.UpdateBatch(decode_metrics_dict, decode_out_dict, best)

  def _CreateReadout(self) -> codec_task.Readout:
    seconds = self.encoder.samples_per_frame / self.params.codec.sample_rate
    return WhisperReadout(self.codec.tokenizer, seconds, self.params.decode.timestamps)

  def _RuledProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    p = self.params.decode
    if not self.search.FOLLOWS_RULES:
      raise errors.NotSupportedError('Whisper needs a search that declares FOLLOWS_RULES.')
    rules = WhisperRules.Params().Set(
      **dict(p.rules.IterParams()) | {'cls': WhisperRules},
      banned_first_ids=p.banned_first_ids,
      first_timestamp=self.codec.tokenizer.first_timestamp if p.timestamps else None,
      max_initial_timestamp=p.max_initial_timestamp,
    )
    return attrs.evolve(self.SearchProblem(theta, input_batch), rules=rules.Instantiate())

  def _Transcribe(self, theta: NestedMap, batch: NestedMap) -> NestedMap:
    """The best output of each row: [B, L] `ids`, and [B] `lengths`, `scores` and `languages`."""
    if not self.params.decode.timestamps:
      return self._Pass(theta, batch)
    tokenizer, size = self.codec.tokenizer, self.encoder.samples_per_frame
    keys = batch.get('example_id', tf.range(tf.size(batch.lengths)))

    def Rest(rows: tf.Tensor, skipped: tf.Tensor, languages: tf.Tensor) -> NestedMap:
      width = tf.shape(batch.waveforms)[1]
      positions = tf.minimum(size * skipped[:, None] + tf.range(width), width - 1)
      rest = NestedMap(
        waveforms=tf.gather(tf.gather(batch.waveforms, rows), positions, batch_dims=1),
        lengths=tf.gather(batch.lengths, rows) - size * skipped,
        example_id=tf.gather(keys, rows),
        languages=languages,
      )
      return self._Pass(theta, rest)

    frames = batch.lengths // size
    return passes.Run(Rest, frames, tokenizer.first_timestamp, tokenizer.special.eos)

  def _Pass(self, theta: NestedMap, batch: NestedMap) -> NestedMap:
    problem = attrs.evolve(self._RuledProblem(theta, batch), row_keys=batch.get('example_id'))
    best = NestedMap(self.search.Run(problem)._asdict()).Transform(lambda x: x[:, 0])
    if self.params.multilingual:
      return NestedMap(best, languages=tf.convert_to_tensor(problem.context)[:, 1])
    return NestedMap(best, languages=self._Languages(problem))

  def _Encode(self, theta: NestedMap, batch: NestedMap) -> nn.Encoded:
    paddings = PaddingsFromLengths(batch.lengths, tf.shape(batch.waveforms)[1])
    return self.encoder.Encode(theta.encoder, batch.waveforms, paddings)

  def _Unprompted(self, theta: NestedMap, encoded: nn.Encoded) -> search.Problem:
    """A search from the start token alone. `SearchProblem` feeds it the rest of the prompt."""
    special = self.codec.tokenizer.special
    state, shared = self.decoder.StartDecoding(theta.decoder, [encoded])

    def Step(
      ids: tf.Tensor, t: tf.Tensor, state: NestedMap, shared: NestedMap
    ) -> tuple[tf.Tensor, NestedMap]:
      inputs = self.softmax.EmbLookup(theta.softmax, ids)
      hidden, state = self.decoder.DecodeStep(theta.decoder, inputs, state, shared, t)
      return self.softmax.Logits(theta.softmax, hidden), state

    ones = tf.ones(tf.shape(encoded.hidden)[:1], tf.int32)
    return search.Problem(
      Step,
      special.bos * ones,
      state,
      shared,
      ones,
      [special.eos],
      preallocate=self.decoder.Preallocate,
    )

  def _Languages(self, problem: search.Problem) -> tf.Tensor:
    """[B] ids: that of the declared language, or else the likeliest after the start."""
    p, known = self.params, self.codec.tokenizer.languages
    if p.language or not p.multilingual:
      return tf.fill(tf.shape(problem.first_ids), known[p.language or 'en'])
    logits, _ = problem.step(problem.first_ids, 0, problem.state, problem.shared)
    ids = list(known.values())
    return tf.gather(ids, tf.argmax(tf.gather(logits, ids, axis=1), axis=1))

  def _Prompt(self, languages: tf.Tensor, timestamps: bool) -> tf.Tensor:
    """Maps [B] ids of languages to [B, P]."""
    p, tokenizer = self.params, self.codec.tokenizer
    columns = [tokenizer.special.bos]
    if p.multilingual:
      columns += [languages, tokenizer.TokenId(TRANSLATE if p.translate else TRANSCRIBE)]
    if not timestamps:
      columns.append(tokenizer.TokenId(NO_TIMESTAMPS))
    return tf.stack([each + tf.zeros_like(languages) for each in columns], axis=1)
