"""Tasks that read records through a codec, and so can predict from raw input."""

import abc
import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import (
  base_input_generator,
  base_model,
  data,
  errors,
  hyperparams,
  search,
  token_metrics,
)
from zoo.core.config import checks
from zoo.core.exporting import graph_text, network, signatures
from zoo.core.nested_map import NestedMap


@attrs.frozen
class Prediction:
  """One answer.

  Attributes:
    text: The output, or the name of a label.
    score: A log-probability for generated text; a probability for a label.
    value: Anything else that the task has to give, such as an embedding or a list of tags.
  """

  text: str
  score: float | None = None
  value: Any = None


class CodecTask(base_model.BaseTask):
  """A task that owns its tokenizers, trains on an `ExampleInput` and serves `zoo.Predictor`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('codec', None, 'Turns records into batches.')
    p.Define(
      'pretrained', None, 'An importer that supplies the shape, tokenizer and first weights.'
    )
    decode = hyperparams.Params()
    decode.Define(
      'batching',
      data.TokenBuckets.Params().Set(batch_size=1024),
      'How inputs to predict are grouped.',
    )
    p.Define('decode', decode, 'How to predict. None of it changes what is learned.')
    p.train.Set(split_across_cores=True, save_max_to_keep=5)
    p.eval.samples_per_summary = 0
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.codec = p.codec.Instantiate()
    if p.input is not None:
      self.input.UseCodec(self.codec)

  def CreateInput(self, params: hyperparams.Params) -> base_input_generator.BaseInputGenerator:
    made = super().CreateInput(params)
    made.UseCodec(self.codec)
    return made

  @abc.abstractmethod
  def ReadOut(self, decode_out: dict[str, np.ndarray]) -> list[Any]:
    """One result for each row of `Decode`'s arrays: by default a list of `Prediction`s."""

  def Combine(self, results: list[Any]) -> list[Prediction]:
    """The predictions for a record, best first, from the results of its examples."""
    return results[0]

  def FormatLine(self, predictions: list[Prediction]) -> str:
    """What `--mode=predict` writes for one input: the best text, then a tab and any score."""
    best = predictions[0]
    return best.text if best.score is None else f'{best.text}\t{best.score:.4f}'

  def Streaming(
    self, listener: Callable[[str], None]
  ) -> contextlib.AbstractContextManager[None] | None:
    """A context in which `listener` is given the growing text of a lone input's output.

    Each text starts with the one before. None if the task has nothing to show until it is done.
    """
    return None

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    """The [B] log-probabilities of the given answers, for `--mode=score`."""
    raise errors.NotSupportedError(f'{type(self).__name__} cannot score given answers.')

  def Inference(self) -> dict[str, Any]:
    """`TextForm`, where there is one, as the default signature, and `Serve` as `ids`."""
    return signatures.Of(self)

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """`Decode` for a batch to predict, with no call into Python."""
    return self.DecodeWithTheta(theta, input_batch)

  def TextForm(self) -> signatures.TextForm:
    """How a SavedModel answers raw text."""
    raise graph_text.NoGraphFormError(f'a {type(self).__name__} reads its input outside the graph')


class ClassifyingTask(CodecTask):
  """A task whose answer is one of its codec's `labels`.

  `ComputePredictions` gives [B, C] `logits`, and a batch has [B] class ids as `labels`.
  """

  @property
  def label_names(self) -> list[str]:
    """The name of each column of `Decode`'s `probabilities`."""
    return self.codec.labels.names

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    logits = self.ComputePredictions(theta, input_batch).logits
    return token_metrics.LabelLogProbs(logits, input_batch.labels)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """[B, C] `probabilities`."""
    logits = self.ComputePredictions(theta, input_batch).logits
    return {'probabilities': tf.nn.softmax(tf.cast(logits, tf.float32))}

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Also the [B] likeliest `label`, and the [B, C] `labels` of the probabilities."""
    out, names = self.DecodeWithTheta(theta, input_batch), tf.constant(self.label_names)
    return out | {
      'label': tf.gather(names, tf.argmax(out['probabilities'], axis=1)),
      'labels': tf.broadcast_to(names, tf.shape(out['probabilities'])),
    }

  def ReadOut(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    """Every label, the likeliest first. Each one's value is its id."""
    return [
      [
        Prediction(self.label_names[i], float(row[i]), int(i))
        for i in np.argsort(-row, kind='stable')
      ]
      for row in decode_out['probabilities']
    ]


class GeneratingTask(CodecTask):
  """A task whose answers are sequences of tokens, found by a search."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.decode.Define('search', search.BeamSearch.Params(), 'How outputs are chosen.')
    p.decode.Define('max_new_tokens', 256, 'The longest output.', validator=checks.POSITIVE_INT)
    p.decode.Define(
      'n_best',
      0,
      'Lists this many outputs with their scores; 0 for the best alone.',
      validator=checks.NON_NEGATIVE_INT,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.search = p.decode.search.Instantiate()
    if p.decode.n_best > self.search.num_hypotheses:
      raise errors.BadValueError(
        f'n_best is {p.decode.n_best}, which needs a beam_size at least as large.'
      )

  @abc.abstractmethod
  def SearchProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    """What to search, for a batch of inputs."""

  @abc.abstractmethod
  def IdsToText(self, ids: Sequence[int]) -> str:
    """The text of one output."""

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    problem = attrs.evolve(
      self.SearchProblem(theta, input_batch), row_keys=input_batch.get('example_id')
    )
    return self.search.Run(problem)._asdict()

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    return self.search.Run(self.SearchProblem(theta, input_batch))._asdict()

  def Network(self) -> network.Network:
    """The layers that `SearchProblem` runs, for an export to another engine."""
    raise errors.NotSupportedError(f'{type(self).__name__} does not define Network().')

  def ReadOut(self, decode_out: dict[str, np.ndarray]) -> list[list[Prediction]]:
    rows = zip(decode_out['ids'], decode_out['lengths'], decode_out['scores'], strict=True)
    return [
      [
        Prediction(self.IdsToText(ids[:length]), float(score))
        for i, (ids, length, score) in enumerate(zip(*row, strict=True))
        if i == 0 or score > -math.inf
      ]
      for row in rows
    ]

  def FormatLine(self, predictions: list[Prediction]) -> str:
    best = predictions[: self.params.decode.n_best]
    return '\t'.join(f'{each.text}\t{each.score:.4f}' for each in best) or predictions[0].text
