"""Direct preference optimization (Rafailov et al., 2023): its corpus, its codec and its task."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import base_model, data, errors, hyperparams
from zoo.core.config import checks
from zoo.core.data import messages
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap
from zoo.core.nn import token_metrics
from zoo.core.system.json_value import Json
from zoo.tasks.lm import corpus
from zoo.tasks.lm.codec import TextCodec
from zoo.tasks.lm.model import LanguageModelTask

_CHOSEN, _REJECTED = 1, 2  # Their segment ids.


class Preferences(corpus.Chats):
  """JSON Lines with a prompt and two answers, each of which is a text or a list of messages.

  The answers may also be whole chats that differ in their last message. The prompt is then unused.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(columns=['prompt', 'chosen', 'rejected'], messages_column=None)

  def _Fields(self, cells: dict[str, Json], place: str) -> tuple[str, ...]:
    columns = self.params.columns
    answers = [cells.get(name) for name in columns[1:]]
    if len(answers) != 2 or not any(isinstance(each, list) for each in answers):
      return super()._Fields(cells, place)
    chosen, rejected = (self._Turns(each, messages.ASSISTANT, place) for each in answers)
    if len(chosen) == len(rejected) == 1:
      return super()._Fields(cells, place)
    if repr(chosen[:-1]) != repr(rejected[:-1]):
      raise errors.BadValueError(
        f'{place} has a {columns[1]!r} and a {columns[2]!r} that differ before their last message.'
      )
    return *chosen, rejected[-1]


class PreferenceCodec(TextCodec):
  """Encodes pairs of answers for preference training.

  A record is a prompt, the chosen answer and the rejected one. Its example is one row of two
  segments, each of which is the prompt and an answer.
  """

  def Encode(
    self, records: Sequence[data.Record], purpose: data.Purpose
  ) -> list[list[data.Example] | data.Dropped]:
    if purpose is data.Purpose.PREDICT:
      return super().Encode(records, purpose)
    return [self._Example(record, purpose) for record in records]

  def Collate(self, examples: Sequence[data.Example], rng: np.random.Generator | None) -> NestedMap:
    batch = super().Collate(examples, None)
    if 'labels' in batch:
      starts = np.array([each['rejected_start'] for each in examples], np.int32)
      is_rejected = batch.segment_pos >= starts
      segments = np.where(is_rejected, _REJECTED, _CHOSEN)
      batch.segment_ids = np.where(batch.paddings, 0, segments).astype(np.int32)
      batch.segment_pos -= starts * is_rejected
    return batch

  def SampleRecords(self) -> list[data.Record]:
    texts = [('Who is there?', 'Only me.', 'No.'), ('A dog runs.', 'It does.', 'It sits down.')]
    return [data.Record(fields, 'sample', i) for i, fields in enumerate(texts, 1)]

  def SampleInputs(self) -> list[data.Record]:
    return [each._replace(fields=each.fields[:1]) for each in self.SampleRecords()]

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return Preferences.Params()

  def _Example(
    self, record: data.Record, purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    """To be scored, a record may also have just one answer."""
    fields, is_training = record.fields, purpose is data.Purpose.TRAIN
    if messages.Role(fields[0]):
      has_two = [messages.Role(x) for x in fields[-2:]] == [messages.ASSISTANT] * 2
    else:
      has_two = len(fields) % 2 == 1
    prompt, answers = (fields[:-2], fields[-2:]) if has_two else (fields[:-1], fields[-1:])
    if not prompt or (is_training and not has_two):
      raise errors.BadValueError(
        f'{record.place}, needs a prompt, a chosen answer and a rejected one.'
      )
    if is_training and answers[0] == answers[1]:
      return data.Dropped('with two equal answers')
    chats = self._Sequences([record._replace(fields=(*prompt, each)) for each in answers])
    # The turns before the last are the same on both sides, so they are only context.
    sides = [chat[-1]._replace(earlier=None) for chat in chats]
    longest = max(len(each.context + each.targets) - 1 for each in sides)
    if longest > self.max_positions and not is_training:
      raise self._TooLong(record, f'{longest:,}')
    found = self._ToTrain(sides) if is_training else [self._ToEvaluate(x)[0] for x in sides]
    if isinstance(found, data.Dropped):
      return found
    joined = {
      name: np.concatenate([x[name] for x in found]) for name in ('ids', 'labels', 'weights')
    }
    joined |= {name: joined[name].tolist() for name in ('ids', 'labels')}
    return [found[0] | joined | {'rejected_start': [len(found[0]['ids'])]}]


class DpoTask(LanguageModelTask):
  """Raises the odds of the chosen answer over the rejected one, relative to a reference model.

  It trains through LoRA, and the reference is the same model without its adapters. The reward of an
  answer is `beta` times the log of how many times likelier the adapters make it.
  """

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=PreferenceCodec.Params())
    p.Define(
      'beta',
      0.1,
      "DPO's beta. A larger one keeps the model nearer to the reference model.",
      validator=checks.POSITIVE,
    )
    return p

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """The `logits` and, given labels, the answers' [B, 2] `log_probs` and `reference_log_probs`."""
    predictions = super().ComputePredictions(theta, input_batch)
    if 'labels' in input_batch:
      predictions.log_probs = _AnswerLogProbs(predictions.logits, input_batch)
      with step_context.Open(do_eval=True, outputs=None):
        reference = super().ComputePredictions(self._ReferenceTheta(), input_batch)
      predictions.reference_log_probs = _AnswerLogProbs(reference.logits, input_batch)
    return predictions

  def LogitWeights(self, input_batch: NestedMap) -> tf.Tensor:
    raise errors.NotSupportedError('task.r_drop and task.distillation do not apply to DPO.')

  def ComputeLoss(
    self, theta: NestedMap, predictions: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    rewards = self.params.beta * (predictions.log_probs - predictions.reference_log_probs)
    each = {
      'loss': tf.nn.softplus(rewards[:, 1] - rewards[:, 0]),
      'accuracy': _Wins(rewards),
      'likelihood_accuracy': _Wins(predictions.log_probs),
      'chosen_reward': rewards[:, 0],
      'rejected_reward': rewards[:, 1],
    }
    count = tf.cast(tf.shape(rewards)[0], rewards.dtype)
    return {name: (tf.reduce_mean(x), count) for name, x in each.items()}, {'rewards': rewards}

  def DeriveScores(self, means: Mapping[str, float]) -> dict[str, float]:
    return {'reward_margin': means['chosen_reward'] - means['rejected_reward']}

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    """The log-probability of the answer, less that of a rejected one if there is one."""
    logits = super().ComputePredictions(theta, input_batch).logits
    log_probs = _AnswerLogProbs(logits, input_batch)
    return log_probs[:, 0] - log_probs[:, 1]

  def _ReferenceTheta(self) -> NestedMap:
    """The frozen weights. This is checked only here, as an export drops the adapters."""
    adapters = self.params.lora
    if adapters is None or adapters.also_train:
      raise errors.NotSupportedError(
        'DPO takes the model without its adapters as the reference, so it needs task.lora, and no '
        'task.lora.also_train.'
      )
    return self.vars.Transform(lambda var: self._CastToFPropDtype(tf.convert_to_tensor(var)))


def _AnswerLogProbs(logits: tf.Tensor, batch: NestedMap) -> tf.Tensor:
  """Maps [B, T, V] logits to [B, 2]: for the chosen answer, then for the rejected one."""
  tokens = token_metrics.LabelLogProbs(logits, batch.labels) * batch.weights
  is_in = tf.equal(batch.segment_ids[..., None], [_CHOSEN, _REJECTED])
  return tf.reduce_sum(tokens[..., None] * tf.cast(is_in, tokens.dtype), axis=1)


def _Wins(pairs: tf.Tensor) -> tf.Tensor:
  """Maps [B, 2] to 1 where the first is greater, and a half for a tie."""
  return (tf.sign(pairs[:, 0] - pairs[:, 1]) + 1) / 2
