"""`CodecTask`: the base of every task that reads users' files."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import tensorflow as tf

from zoo.core import base_input_generator, base_model, data, errors, hyperparams
from zoo.core.codec_task.readout import Prediction, Readout
from zoo.core.config import checks
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.core.serving import graph_text, signatures


class CodecTask(base_model.BaseTask):
  """A task that owns its tokenizers, trains on an `ExampleInput` and serves `zoo.Predictor`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('codec', None, 'Turns records into batches.', validator=checks.TEMPLATE)
    p.Define(
      'pretrained',
      None,
      'An importer that supplies the shape, tokenizer and first weights.',
      validator=checks.TEMPLATE,
    )
    decode = hyperparams.Params()
    decode.Define(
      'batching',
      data.TokenBuckets.Params().Set(batch_size=1024),
      'How inputs to predict are grouped.',
    )
    p.Define('decode', decode, 'How to predict. None of it changes what is learned.')
    p.train.save_max_to_keep = 5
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

  def _CreateReadout(self) -> Readout:
    """What turns `Decode`'s arrays into predictions. The three methods below call it."""
    return Readout()

  def ReadOut(self, decode_out: dict[str, np.ndarray]) -> list[Any]:
    return self._CreateReadout().Rows(decode_out)

  def Combine(self, results: list[Any]) -> list[Prediction]:
    return self._CreateReadout().Combine(results)

  def FormatLine(self, predictions: list[Prediction]) -> str:
    return self._CreateReadout().FormatLine(predictions)

  def Streaming(
    self, listener: Callable[[str], bool | None]
  ) -> contextlib.AbstractContextManager[None] | None:
    """A context in which `listener` is given the growing text of a lone input's output.

    Each text starts with the one before, and the output ends if `listener` returns True. The result
    is None if the task has nothing to show until it is done.
    """
    return None

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    """The [B] log-probabilities of the given answers, for `--mode=score`."""
    raise errors.NotSupportedError(f'{type(self).__name__} cannot score given answers.')

  def Inference(self) -> dict[str, signatures.Function]:
    """`TextForm`, where there is one, as the default signature, and `Serve` as `ids`."""
    return signatures.Of(self)

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """`Decode` for a batch to predict, with no call into Python."""
    return self.DecodeWithTheta(theta, input_batch)

  def TextForm(self) -> signatures.TextForm:
    """How a SavedModel answers raw text."""
    raise graph_text.NoGraphFormError(f'a {type(self).__name__} reads its input outside the graph')

  def _BatchSchema(self) -> schema.Schema:
    return self.codec.BatchSchema()
