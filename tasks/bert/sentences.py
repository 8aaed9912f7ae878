"""The bases of the codecs and tasks that give one answer to a text or a pair of texts."""

import abc
from typing import Self

import numpy as np
import tensorflow as tf

from zoo.core import (
  base_input_generator,
  data,
  hyperparams,
)
from zoo.core.nested_map import NestedMap
from zoo.core.serving import litert_form, signatures
from zoo.core.system.json_value import Json
from zoo.tasks.bert import (
  class_means,
  codec,
  corpora,
  heads,
  mean_pooling,
  serving,
)
from zoo.tasks.bert.task import BertTask

_TEXT_NAMES = {1: ['text'], 2: ['first text', 'second text']}


class _SentenceCodec(codec.BertCodec):
  """A record is one or two texts, then a label."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    count = data.Count.Params().Set(assets_dir=self.params.tokenizer.assets_dir)
    self._count = self._CreateAsset('num_texts', count)

  @property
  def num_texts(self) -> int | None:
    """As Train had; None for a model that was trained elsewhere, which takes one or two."""
    return self._count.value

  @property
  def _num_input_columns(self) -> int | None:
    return self.num_texts

  def Prepare(self, training: data.TrainingData) -> None:
    self._count.Prepare(training, lambda record: [1 if len(record.fields) < 3 else 2])
    super().Prepare(training)

  @classmethod
  def _UsualCorpus(cls, is_table: bool) -> hyperparams.Params:
    return corpora.AnyTable.Params()

  def SampleInputs(self) -> list[data.Record]:
    count = self.num_texts or 1
    return [each._replace(fields=each.fields[:1] * count) for each in self.SampleRecords()]

  def ParseLine(self, line: str, purpose: data.Purpose) -> tuple[str, ...]:
    is_one_text = purpose is data.Purpose.PREDICT and self.num_texts == 1
    return (line,) if is_one_text else tuple(line.split('\t'))

  def _Examples(
    self, record: data.Record, purpose: data.Purpose
  ) -> list[data.Example] | data.Dropped:
    answer = [] if purpose is data.Purpose.PREDICT else ['label']
    count = self.num_texts or (1 if len(record.fields) - len(answer) < 2 else 2)
    texts = codec.Fields(record, _TEXT_NAMES[count] + answer)[:count]
    if answer and not all(map(str.strip, texts)):
      if purpose is data.Purpose.TRAIN:
        return data.Dropped('with an empty text')
      data.Note('Rows with an empty text, which are scored all the same', record.place, warn=True)
    return [self._Fitted(*texts) | ({'labels': self._Label(record)} if answer else {})]

  @abc.abstractmethod
  def _Label(self, record: data.Record) -> list[int] | np.ndarray:
    """The record's last field, as a field of an example."""


class _SentenceTask(BertTask):
  """A linear head on the pooler."""

  codec: _SentenceCodec

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('head', heads.LinearHead.Params(), 'The template of the output layer.')
    return p

  def _CreateHead(self, outputs: int) -> None:
    head = self.params.head.Copy().Set(input_dim=self.encoder.dim, output_dim=outputs)
    self.CreateChild('head', head)

  @property
  def uses_pooler(self) -> bool:
    return True

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, C] `logits`."""
    return NestedMap(logits=self.head.FProp(theta.head, self.Encode(theta, input_batch).pooled))

  def TextForm(self) -> signatures.TextForm:
    count = self.codec.num_texts or 1
    return serving.OnTexts(self.codec, count, lambda batch: self.Serve(self.theta, batch))

  def _LiteRtForm(self) -> litert_form.LiteRtForm:
    counts = [self.codec.num_texts] if self.codec.num_texts else [1, 2]
    return serving.ForLiteRt(
      self.codec,
      counts,
      lambda batch: self.DecodeWithTheta(self.theta, batch),
      self._AnswerSettings(),
    )

  def _AnswerSettings(self) -> dict[str, Json]:
    """What the example of a LiteRT export needs to turn the outputs into an answer."""
    return {}


class _LabelingTask(_SentenceTask):
  """A head with an output for each of the codec's labels."""

  _AS_IN_WARM_START = {'mean_pooling': False}

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'mean_pooling',
      False,
      "Gives the pooler the mean of a text's tokens, rather than its first token.",
    )
    p.Define(
      'start_at_class_means',
      False,
      "Starts a new pooler and head from the mean vectors of Train's "
      'classes, rather than at random.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._CreateHead(len(self.label_names))

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> NestedMap:
    """[B, C] `logits`."""
    if not self.params.mean_pooling:
      return super().ComputePredictions(theta, input_batch)
    pooled = self.encoder.pooler.FProp(theta.encoder.pooler, self._TextVectors(theta, input_batch))
    return NestedMap(logits=self.head.FProp(theta.head, pooled))

  def _AnswerSettings(self) -> dict[str, Json]:
    return {'labels': self.label_names}

  def _TextVectors(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    """The [B, D] inputs of the pooler."""
    p, hidden = self.params, self.Encode(theta, input_batch).hidden
    if not p.mean_pooling:
      return hidden[:, 0]
    return mean_pooling.Pool(hidden, input_batch.paddings, p.encoder.trunk.input_norm_tpl.epsilon)

  def _StartFromData(self, source: base_input_generator.BaseInputGenerator) -> bool:
    p = self.params
    if not (p.start_at_class_means and isinstance(source, data.ExampleInput)):
      return False
    return class_means.Start(self, source, lambda batch: self._TextVectors(self.theta, batch))
