"""Tasks whose answer is a sequence of tokens."""

import abc
from collections.abc import Sequence
from typing import Self

import attrs
import tensorflow as tf

from zoo.core import errors, hyperparams, search
from zoo.core.codec_task.readout import Readout, TextReadout
from zoo.core.codec_task.task import CodecTask
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.serving import network
from zoo.core.serving.limits import OutputLimit


class GeneratingTask(CodecTask):
  """A task whose answers are sequences of tokens, found by a search."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.decode.Define(
      'search',
      search.BeamSearch.Params(),
      'The params of the search that chooses outputs, such as BeamSearch or Sampling.',
    )
    p.decode.Define('rules', search.Rules.Params(), 'The rules on what the search may generate.')
    p.decode.Define(
      'max_new_tokens', 256, 'The most tokens in an output.', validator=checks.POSITIVE_INT
    )
    p.decode.Define(
      'n_best',
      0,
      'The number of outputs to list for each input, with their scores; 0 for the best alone.',
      validator=checks.NON_NEGATIVE_INT,
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.search = p.decode.search.Instantiate()
    self._rules = p.decode.rules.Instantiate()
    if self._rules.has_any and not self.search.FOLLOWS_RULES:
      raise errors.NotSupportedError(
        f'task.decode.rules is set, but {type(self.search).__name__} does not declare that it '
        'FOLLOWS_RULES.'
      )
    if p.decode.n_best > self.search.num_hypotheses:
      raise errors.BadValueError(
        f'n_best is {p.decode.n_best}, which needs a beam_size at least as large.'
      )

  @abc.abstractmethod
  def SearchProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    """Returns the `search.Problem` that generates a batch's outputs. A subclass defines this."""

  @abc.abstractmethod
  def IdsToText(self, ids: Sequence[int]) -> str:
    """Returns the text of one output's token ids. A subclass defines this."""

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Runs the search, and returns the `ids`, `lengths` and `scores` of `search.Hypotheses`."""
    problem = attrs.evolve(
      self._RuledProblem(theta, input_batch), row_keys=input_batch.get('example_id')
    )
    return self.search.Run(problem)._asdict()

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    return self.search.Run(self._RuledProblem(theta, input_batch))._asdict()

  def Network(self) -> network.Network:
    """Returns the layers that `SearchProblem` runs, for an export to another engine."""
    raise errors.NotSupportedError(f'{type(self).__name__} does not define Network().')

  def _OutputLimit(self) -> OutputLimit:
    return OutputLimit(self.params.decode.max_new_tokens)

  def _MaxLengths(self, paddings: tf.Tensor) -> tf.Tensor:
    """Maps the inputs' [B, T] paddings to [B] limits on the outputs."""
    most, ratio, allowance = self._OutputLimit()
    lengths = tf.reduce_sum(1 - paddings, axis=1)
    if ratio is None:
      return tf.fill(tf.shape(lengths), most)
    return tf.minimum(most, tf.cast(lengths * ratio, tf.int32) + allowance)

  def _MostSteps(self, input_batch: NestedMap) -> tf.Tensor | int:
    """A bound on the outputs' lengths that depends only on the batch's shape."""
    return self.params.decode.max_new_tokens

  def _CreateReadout(self) -> Readout:
    return TextReadout(self.IdsToText, self.params.decode.n_best)

  def _RuledProblem(self, theta: NestedMap, input_batch: NestedMap) -> search.Problem:
    """`SearchProblem` under the rules of `decode.rules`."""
    problem = self.SearchProblem(theta, input_batch)
    if problem.max_steps is None:
      problem = attrs.evolve(problem, max_steps=self._MostSteps(input_batch))
    return attrs.evolve(problem, rules=self._rules) if self._rules.has_any else problem
