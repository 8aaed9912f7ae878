"""`CodecTask`: the base of every task that reads users' files."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import tensorflow as tf

from zoo.core import base_input_generator, base_layer, base_model, data, errors, hyperparams
from zoo.core.codec_task import loss_terms
from zoo.core.codec_task.readout import Prediction, Readout
from zoo.core.config import checks
from zoo.core.graph import schema
from zoo.core.nested_map import NestedMap
from zoo.core.serving import graph_text, litert_form, signatures

_LOSS_TERMS = ('r_drop', 'distillation')


class CodecTask(base_model.BaseTask):
  """A task that owns its tokenizers, trains on an `ExampleInput` and serves `zoo.Predictor`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'codec',
      None,
      'The params of the codec, which turns records into batches.',
      validator=checks.TEMPLATE,
    )
    p.Define(
      'pretrained',
      None,
      'The params of an importer, which supplies the architecture, the tokenizer and the initial '
      'weights; None to train from scratch.',
      validator=checks.TEMPLATE,
    )
    p.Define(
      'r_drop',
      None,
      'The params of RDrop, which trains on two passes with different dropout and makes them '
      'agree; None for none.',
      validator=checks.TEMPLATE,
    )
    p.Define(
      'distillation',
      None,
      "The params of Distillation, which trains on a teacher's logits (see "
      'pretrained.WithTeacher); None for none.',
      validator=checks.TEMPLATE,
    )
    decode = hyperparams.Params()
    decode.Define(
      'batching',
      data.TokenBuckets.Params().Set(batch_size=1024),
      'How the inputs to predict are grouped into batches.',
    )
    p.Define('decode', decode, 'The options of decoding. None of them changes what is learned.')
    p.train.save_max_to_keep = 5
    p.eval.samples_per_summary = 0
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.codec = p.codec.Instantiate()
    if p.input is not None:
      self.input.UseCodec(self.codec)
    self._loss_terms = [name for name in _LOSS_TERMS if p.Get(name) is not None]
    for name in self._loss_terms:
      if base_layer.Overrides(self, CodecTask, 'FPropTower'):
        raise errors.NotSupportedError(
          f'task.{name} cannot apply to a {type(self).__name__}, which has its own FPropTower.'
        )
      self.CreateChild(name, p.Get(name))

  def LogitWeights(self, input_batch: NestedMap) -> tf.Tensor:
    """Returns the [...] weights in the loss of the [..., C] `logits` of `ComputePredictions`.

    A task that defines it declares that its loss is that of a softmax over C classes at each
    position, and can then train with `r_drop` and `distillation`.
    """
    raise errors.NotSupportedError(
      f'task.r_drop and task.distillation need LogitWeights, which {type(self).__name__} lacks.'
    )

  def FPropTower(
    self, theta: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    """Computes the loss and the metrics, in training with any `r_drop` and `distillation`."""
    predictions = self.ComputePredictions(theta, input_batch)
    reported, per_example = self.ComputeLoss(theta, predictions, input_batch)
    if self.do_eval or not self._loss_terms:
      return reported, per_example

    def Again() -> loss_terms.Pass:
      again = self.ComputePredictions(theta, input_batch)
      loss, _ = self.ComputeLoss(theta, again, input_batch)[0]['loss']
      return forward._replace(loss=loss, logits=again.logits)

    reported, (loss, weight) = dict(reported), reported['loss']
    weights = self.LogitWeights(input_batch)
    forward = loss_terms.Pass(loss, predictions.logits, weights, input_batch, Again)
    for name in self._loss_terms:
      loss, term = self.children[name].FProp(theta[name], forward._replace(loss=loss))
      reported |= {'loss': (loss, weight), f'{name}_kl': (term, weight)}
    return reported, per_example

  def CreateInput(self, params: hyperparams.Params) -> base_input_generator.BaseInputGenerator:
    made = super().CreateInput(params)
    made.UseCodec(self.codec)
    return made

  def _CreateReadout(self) -> Readout:
    """Returns the `Readout` that `ReadOut`, `Combine` and `FormatLine` call."""
    return Readout()

  def ReadOut(self, decode_out: dict[str, np.ndarray]) -> list[Any]:
    """Returns a result for each row of `Decode`'s arrays. See `Readout.Rows`."""
    return self._CreateReadout().Rows(decode_out)

  def Combine(self, results: list[Any]) -> list[Prediction]:
    """Returns a record's predictions from its examples' results. See `Readout.Combine`."""
    return self._CreateReadout().Combine(results)

  def FormatLine(self, predictions: list[Prediction]) -> str:
    """Returns the line that `--mode=predict` writes for one input. See `Readout.FormatLine`."""
    return self._CreateReadout().FormatLine(predictions)

  def Streaming(
    self, listener: Callable[[str], bool | None]
  ) -> contextlib.AbstractContextManager[None] | None:
    """Returns a context manager within which a lone input's output is reported as it grows.

    Args:
      listener: Called with the text so far, which starts with the text before. The output ends if
        it returns True.

    Returns:
      The context manager, or None if the task has nothing to show until it is done.
    """
    return None

  @property
  def _is_streaming(self) -> bool:
    """Whether that context is open. Decoding is then another graph, which calls the listener."""
    return False

  def Score(self, theta: NestedMap, input_batch: NestedMap) -> tf.Tensor:
    """Returns the [B] log-probabilities of a batch's labels or targets, for `--mode=score`.

    Raises:
      errors.NotSupportedError: The task does not define this.
    """
    raise errors.NotSupportedError(f'{type(self).__name__} cannot score given answers.')

  def Inference(self) -> dict[str, signatures.Function]:
    """Returns the signatures of a SavedModel: any `TextForm` as the default, `Serve` as `ids`."""
    return signatures.Of(self)

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Decodes a batch to predict, with no call into Python, so that it can be exported."""
    return self.DecodeWithTheta(theta, input_batch)

  def TextForm(self) -> signatures.TextForm:
    """Returns how a SavedModel answers raw text, for a task that can tokenize in the graph."""
    raise graph_text.NoGraphFormError(f'a {type(self).__name__} reads its input outside the graph')

  def _LiteRtForm(self) -> litert_form.LiteRtForm:
    """How LiteRT runs the task."""
    raise errors.NotSupportedError(
      f'{type(self).__name__} has no form in LiteRT, which is for classifiers and embedders of '
      'texts or pictures, regressors, translators and CTC recognizers. A SavedModel can hold it: '
      'leave out --format.'
    )

  def _BatchSchema(self) -> schema.Schema:
    return self.codec.BatchSchema()
