"""Finding the answer to a question in a passage."""

import json
from typing import NamedTuple, Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_model, codec_task, data, errors, hyperparams, metrics
from zoo.core.codec_task import Prediction
from zoo.core.config import checks
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.tasks.bert import codec, corpora, heads, scoring
from zoo.tasks.bert.task import BertTask, Judgement

_NEVER = -1e9


class QuestionCodec(codec.BertCodec):
  """Encodes questions and passages for extractive question answering.

  A record is a question, a passage, and a JSON list of [first character, text] answers. Each
  example is the question with one window of the passage. [B, T] `char_starts` and `char_stops`
  place its tokens in the passage, and are 0 elsewhere. [B] `first` and `last` are the positions of
  the answer, or 0 if the window does not hold all of it.
  """

  LIMIT_PARAM = 'max_question_length'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(max_length=384)
    p.Define(
      'window_overlap',
      128,
      'The tokens that each window of a passage shares with the one before, up to half of a '
      'window.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      'max_question_length',
      64,
      'The most tokens in a question. It is cut to this, and to half of an example.',
      validator=checks.POSITIVE_INT,
    )
    p.Define('allow_no_answer', False, 'Whether a question may have no answer, as in SQuAD 2.0.')
    return p

  def ExampleSchema(self) -> schema.Schema:
    return {
      **super().ExampleSchema(),
      **dict.fromkeys(['char_starts', 'char_stops'], codec.PER_TOKEN),
      **dict.fromkeys(['first', 'last'], codec.INTEGER),
      'passage': codec.TEXT,
    }

  def ParseLine(self, line: str, purpose: data.Purpose) -> tuple[str, ...]:
    return tuple(line.split('\t', 1 if purpose is data.Purpose.PREDICT else -1))

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.Squad.Params()

  def SampleRecords(self) -> list[data.Record]:
    passage = 'Anna met Omar in Lisbon in May.'
    asked = {'Who met Omar?': 'Anna', 'Where?': 'Lisbon', 'When was it?': 'May', 'Whom?': 'Omar'}
    return codec.Samples(
      *((x, passage, json.dumps([[passage.index(y), y]])) for x, y in asked.items())
    )

  def _Examples(
    self, record: data.Record, purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    p, has_answers = self.params, purpose is not data.Purpose.PREDICT
    names = ['question', 'passage', 'answers'] if has_answers else ['question', 'passage']
    fields = codec.Fields(record, names)
    [whole_question] = self.tokenizer.Encode([fields[0].strip()])
    question = whole_question[: min(p.max_question_length, self._Room(2) // 2)]
    [passage] = self.tokenizer.Encodings([fields[1]])
    ids, offsets = passage.ids, np.array(passage.offsets, np.int32).reshape(-1, 2)
    answer = self._AnswerTokens(record, offsets) if has_answers else range(0)
    if answer is None and purpose is data.Purpose.TRAIN:
      return data.Dropped('whose answer is not at its answer_start')

    width = self._Room(2) - len(question)
    overlap = min(p.window_overlap, width // 2)
    examples = []
    for start in range(0, max(len(ids) - overlap, 1), width - overlap):
      window = slice(start, start + width)
      framed = self.tokenizer.Frame(question, ids[window])
      chars = np.zeros([len(framed.ids), 2], np.int32)
      chars[framed.starts[1] :][: len(ids[window])] = offsets[window]
      example = {
        'ids': framed.ids,
        'segment_ids': framed.segment_ids,
        'char_starts': chars[:, 0],
        'char_stops': chars[:, 1],
        'truncated': [int(question != whole_question)],
        'first': [0],
        'last': [0],
      }
      if answer and window.start <= answer.start and answer.stop <= window.stop:
        shift = framed.starts[1] - start
        example |= {'first': [answer[0] + shift], 'last': [answer[-1] + shift]}
      examples.append(
        example if purpose is data.Purpose.TRAIN else example | {'passage': fields[1]}
      )
    return examples

  def _AnswerTokens(self, record: data.Record, offsets: np.ndarray) -> range | None:
    """The passage's tokens that the first answer touches; None if it is not where it should be."""
    answers = ParseAnswers(record.fields[2], record.place)
    if not answers:
      if self.params.allow_no_answer:
        return range(0)
      raise errors.BadValueError(
        f'{record.place}, has no answer to {record.fields[0]!r:.100}. If that is meant, as in '
        'SQuAD 2.0, set task.codec.allow_no_answer:True.'
      )
    start, text = answers[0]
    starts, stops = offsets.T
    touched = np.flatnonzero((stops > np.maximum(start, starts)) & (starts < start + len(text)))
    if not len(touched) or not record.fields[1].startswith(text, start):
      return None
    return range(touched[0], touched[-1] + 1)


def ParseAnswers(field: str, place: str) -> list[tuple[int, str]]:
  try:
    return [(int(start), str(text)) for start, text in json.loads(field)]
  except (ValueError, TypeError):
    raise errors.BadValueError(
      f'{place}, has {field!r:.60} where answers such as [[17, "Lisbon"]] are expected.'
    ) from None


class _Candidate(NamedTuple):
  """An answer, with the sum of its two logits, by which windows are compared."""

  logit: float
  prediction: Prediction


@attrs.frozen
class _AnswerReadout(codec_task.Readout):
  """Gives a span of the passage."""

  allow_no_answer: bool

  def Rows(self, decode_out: dict[str, np.ndarray]) -> list[tuple[_Candidate, _Candidate]]:
    """For each window, its best span and no answer."""
    columns = [
      decode_out[name].tolist() for name in ('passage', 'chars', 'logits', 'probabilities')
    ]
    return [
      (
        _Candidate(logits[0], Prediction(passage.decode()[start:stop], probs[0], (start, stop))),
        _Candidate(logits[1], Prediction('', probs[1])),
      )
      for passage, (start, stop), logits, probs in zip(*columns, strict=True)
    ]

  def Combine(self, results: list[tuple[_Candidate, _Candidate]]) -> list[Prediction]:
    """The best span of any window. Its value is its (start, stop) in the passage."""
    spans, refusals = zip(*results, strict=True)
    candidates = [max(spans, key=lambda each: each.logit)]
    if self.allow_no_answer:  # Most windows rightly have none, so take the least sure.
      candidates.append(min(refusals, key=lambda each: each.logit))
    return [each.prediction for each in sorted(candidates, key=lambda each: -each.logit)]

  def FormatLine(self, predictions: list[Prediction]) -> str:
    return f'{data.OneLine(predictions[0].text)}\t{predictions[0].score:.4f}'


class QuestionAnswering(BertTask):
  """Answers a question with a span of a passage, by predicting its first and its last token."""

  LOSS_IS_MEAN_OVER_ROWS = True
  _MEASURE = 'f1'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=QuestionCodec.Params())
    p.Define('head', heads.LinearHead.Params(), 'The template of the output layer.')
    p.decode.Define(
      'max_answer_length', 30, 'The most tokens in an answer.', validator=checks.POSITIVE_INT
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('head', self.params.head.Copy().Set(input_dim=self.encoder.dim, output_dim=2))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, T, 2] `logits`: of being the answer's first token, and its last."""
    return NestedMap(logits=self.head.FProp(theta.head, self.Encode(theta, input_batch).hidden))

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    log_probs = tf.nn.log_softmax(_OverPassage(predictions.logits, input_batch))
    wanted = tf.stack([input_batch.first, input_batch.last], axis=1)
    chosen = tf.one_hot(wanted, tf.shape(log_probs)[2], dtype=log_probs.dtype)
    loss = heads.Mean(-tf.reduce_sum(log_probs * chosen, axis=[1, 2]) / 2)
    return {'loss': loss, 'truncated': heads.Mean(input_batch.truncated)}, {}

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Each window's best span of characters, [B, 2] `chars`, and [B, 2] scores.

    `logits` and `probabilities` are those of that span, then those of no answer.
    """
    logits = _OverPassage(self.ComputePredictions(theta, input_batch).logits, input_batch)
    rows, length = tf.unstack(tf.shape(input_batch.ids))
    firsts, lasts = tf.range(length)[:, None], tf.range(length)[None]
    fits = (firsts > 0) & (firsts <= lasts)
    fits &= lasts - firsts < self.params.decode.max_answer_length
    spans = tf.where(fits, logits[:, 0, :, None] + logits[:, 1, None, :], _NEVER)  # [B, T, T]
    spans = tf.reshape(spans, [rows, -1])
    best = tf.argmax(spans, 1, tf.int32)
    sums = tf.stack([tf.reduce_max(spans, axis=1), tf.reduce_sum(logits[:, :, 0], axis=1)], axis=1)
    normalizer = tf.reduce_sum(tf.reduce_logsumexp(logits, axis=2), axis=1, keepdims=True)
    chars = [
      tf.gather(input_batch.char_starts, best // length, batch_dims=1),
      tf.gather(input_batch.char_stops, best % length, batch_dims=1),
    ]
    return {
      'chars': tf.stack(chars, axis=1),
      'logits': sums,
      'probabilities': tf.exp(sums - normalizer),
      'passage': input_batch.passage,
    }

  def _CreateReadout(self) -> codec_task.Readout:
    return _AnswerReadout(self.params.codec.allow_no_answer)

  def _CorpusMetrics(self) -> dict[str, metrics.CorpusMetric]:
    return {
      'exact_match': metrics.CorpusMetric(scoring.AnswerMatch),
      'f1': metrics.CorpusMetric(scoring.AnswerF1),
    }

  def _Compared(self, reference: str, best: Prediction) -> tuple[list[str], str]:
    return [text for _, text in ParseAnswers(reference, 'A record')], best.text

  def _Judge(self, reference: str, best: Prediction) -> Judgement:
    answers, given = self._Compared(reference, best)
    return Judgement(' | '.join(dict.fromkeys(answers)), scoring.AnswerF1([answers], [given]))


def _OverPassage(logits: tf.Tensor, batch: NestedMap) -> tf.Tensor:
  """Maps [B, T, 2] to [B, 2, T], ruling out all but the passage and position 0."""
  allowed = (batch.char_stops > batch.char_starts) | (tf.range(tf.shape(logits)[1]) == 0)
  return tf.where(allowed[:, None], tf.transpose(logits, [0, 2, 1]), _NEVER)
