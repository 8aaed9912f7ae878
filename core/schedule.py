"""Learning-rate schedules. A schedule's value multiplies `learning_rate`."""

import math
from collections.abc import Sequence
from typing import Self

import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap


class BaseSchedule(base_layer.BaseLayer):
  """A function of the step. A subclass overrides `Value`, or `_At` to get the step as a float."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(name='LRSched')

  def Value(self, step: tf.Tensor | int | None = None) -> tf.Tensor:
    """Returns the scalar value of the schedule at `step`, by default the global step."""
    step = step_context.GetGlobalStep() if step is None else step
    return tf.cast(self._At(tf.cast(step, tf.float64)), self.params.dtype)

  def FProp(self, theta: NestedMap, step: tf.Tensor | int | None = None) -> tf.Tensor:
    """Returns `Value(step)`."""
    return self.Value(step)

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    """Returns the value at the step `t`, which is a float64 scalar."""
    raise NotImplementedError(f'{type(self).__name__} does not implement Value.')


def _Share(t: tf.Tensor, start: float, end: float) -> tf.Tensor:
  """How far `t` is from `start` to `end`, between 0 and 1."""
  if start == end:
    return tf.cast(t >= end, t.dtype)
  return tf.clip_by_value((t - start) / (end - start), 0, 1)


def _Linear(t: tf.Tensor, start: tuple[float, float], end: tuple[float, float]) -> tf.Tensor:
  return start[1] + (end[1] - start[1]) * _Share(t, start[0], end[0])


def _Exponential(t: tf.Tensor, start: tuple[float, float], end: tuple[float, float]) -> tf.Tensor:
  return tf.exp(_Linear(t, (start[0], math.log(start[1])), (end[0], math.log(end[1]))))


def _Piece(
  t: tf.Tensor, boundaries: Sequence[float], values: Sequence[float | tf.Tensor]
) -> tf.Tensor:
  passed = tf.math.count_nonzero(tf.constant(boundaries, t.dtype) <= t)
  return tf.gather(tf.stack([tf.cast(value, t.dtype) for value in values]), passed)


def _CheckPieces(layer: BaseSchedule, pieces: str) -> None:
  p = layer.params
  if p.boundaries is None or len(p.Get(pieces) or ()) != len(p.boundaries) + 1:
    raise errors.BadValueError(f'{layer.path}: {pieces} needs one item more than boundaries.')
  if list(p.boundaries) != sorted(p.boundaries):
    raise errors.BadValueError(f'{layer.path}: boundaries must be in rising order.')


class Constant(BaseSchedule):
  """The same value at every step."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('value', 1.0, 'The value at every step.')
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    return self.params.value


class PiecewiseConstantSchedule(BaseSchedule):
  """A value that changes at given steps."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('boundaries', None, 'The steps, in rising order, at which the next value starts.')
    p.Define('values', None, 'The value of each piece: one more than there are boundaries.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    _CheckPieces(self, 'values')

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    return _Piece(t, self.params.boundaries, self.params.values)


class PolynomialSchedule(BaseSchedule):
  """A polynomial between two points, and flat outside them."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('power', 1.0, 'The exponent of the polynomial.')
    p.Define('start', (0, 1.0), 'The (step, value) at which the curve starts.')
    p.Define('limit', (1, 1.0), 'The (step, value) at which the curve ends.')
    p.Define(
      'origin',
      'start',
      "The end at which the polynomial has its origin: 'start' or 'limit'.",
      validator=checks.OneOf(('start', 'limit')),
    )
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    p = self.params
    share = _Share(t, p.start[0], p.limit[0])
    share = share**p.power if p.origin == 'start' else 1 - (1 - share) ** p.power
    return p.start[1] + (p.limit[1] - p.start[1]) * share


class LinearSchedule(PolynomialSchedule):
  """A straight line between two points, and flat outside them."""


class ExponentialSchedule(BaseSchedule):
  """A straight line in the logarithm of the value."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('start', (0, 1.0), 'The (step, value) at which the curve starts.')
    p.Define('limit', (1, 0.5), 'The (step, value) at which the curve ends.')
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    return _Exponential(t, self.params.start, self.params.limit)


class ContinuousSchedule(BaseSchedule):
  """Flat, then halving smoothly down to a floor."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('initial_value', 1.0, 'The value until start_step.')
    p.Define('start_step', 400000, 'The step at which the decay starts.')
    p.Define(
      'half_life_steps', 100000, 'The steps in which the value halves.', validator=checks.POSITIVE
    )
    p.Define('min', 0.01, 'The lowest value, as a fraction of initial_value.')
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    p = self.params
    decay = 0.5 ** (tf.maximum(t - p.start_step, 0) / p.half_life_steps)
    return p.initial_value * tf.maximum(decay, p.min)


class StepwiseExponentialSchedule(BaseSchedule):
  """Multiplies by a factor at regular intervals."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('decay', 0.99, 'The factor that multiplies the value at each decay.')
    p.Define(
      'num_steps_per_decay', 1000, 'The steps between two decays.', validator=checks.POSITIVE
    )
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    return self.params.decay ** tf.floor(t / self.params.num_steps_per_decay)


class TransformerSchedule(BaseSchedule):
  """The Noam schedule: a linear warm-up, then the inverse square root of the step."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_steps', 4000, 'The steps of warm-up.', validator=checks.POSITIVE)
    p.Define(
      'model_dim',
      512,
      'The model dimension, whose square root divides the value.',
      validator=checks.POSITIVE,
    )
    p.Define('worker_replicas', 1, 'A factor on warmup_steps.', validator=checks.POSITIVE)
    p.Define('decay_end', None, 'The step from which the value stays constant; None for never.')
    p.Define('decay_factor', -0.5, 'The exponent of the step during the decay.')
    p.Define('start_step', 0, 'An offset that is added to the step during the decay.')
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    p = self.params
    t = t if p.decay_end is None else tf.minimum(t, p.decay_end)
    rise = (t + 1) * (p.warmup_steps * p.worker_replicas) ** (p.decay_factor - 1)
    return p.model_dim**-0.5 * tf.minimum(rise, (t + p.start_step + 1) ** p.decay_factor)


class LinearRampupExponentialDecayScaledByNumSplitSchedule(BaseSchedule):
  """A linear rise to the number of splits k, a plateau, then an exponential decay."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup', 300, 'The steps of warm-up, before they are multiplied by num_splits.')
    p.Define('warmup_init', 1.0, 'The value at step 0.')
    p.Define('decay_start', 70000, 'The step at which the decay starts, times num_splits.')
    p.Define('decay_end', 100000, 'The step at which the decay ends, times num_splits.')
    p.Define('min', 0.01, 'The value after the decay.', validator=checks.POSITIVE)
    p.Define('max', 1e8, 'A cap on the value.')
    p.Define(
      'num_splits',
      0,
      'The number of splits, which is the value of the plateau; 0 for the number of replicas.',
      validator=checks.NON_NEGATIVE_INT,
    )
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    p = self.params
    k = p.num_splits or tf.distribute.get_strategy().num_replicas_in_sync
    peak = p.warmup * k
    start = max(peak + 1, p.decay_start / k)
    end = max(start + 1, p.decay_end / k)
    rise, decay = (
      _Linear(t, (0, p.warmup_init), (peak, k)),
      _Exponential(t, (start, k), (end, p.min)),
    )
    return tf.minimum(tf.where(t < peak, rise, decay), p.max)


class LinearRampupExponentialDecay(LinearRampupExponentialDecayScaledByNumSplitSchedule):
  """A linear rise from 0 to 1, a plateau, then an exponential decay."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(num_splits=1, warmup_init=0.0)


class SqrtDecay(BaseSchedule):
  """Flat, then the inverse square root of the step."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_steps', 10000, 'The steps before the decay starts.', validator=checks.POSITIVE)
    p.Define('multiplier', 1.0, 'A factor on the value.')
    p.Define('offset', 0.0, 'A number of steps that is subtracted from the step.')
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    p = self.params
    return p.multiplier * tf.math.rsqrt(tf.maximum(t - p.offset, p.warmup_steps))


class LinearRampupSqrtDecay(BaseSchedule):
  """A linear warm-up to a peak, then the inverse square root of the step."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('peak', 1.0, 'The value at the end of the warm-up.')
    p.Define('warmup_steps', 4000, 'The steps of warm-up.', validator=checks.POSITIVE)
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    ratio = tf.maximum(t, 1) / self.params.warmup_steps
    return self.params.peak * tf.minimum(ratio, tf.math.rsqrt(ratio))


class CosineSchedule(BaseSchedule):
  """Half a cosine wave."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('initial_value', 1.0, 'The value at step 0.')
    p.Define('final_value', 0.0, 'The value at total_steps.')
    p.Define('total_steps', 0, 'The steps that the decay takes.', validator=checks.POSITIVE)
    p.Define('cyclical', False, 'Restarts the decay every total_steps steps.')
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    p = self.params
    share = _Share(t % p.total_steps if p.cyclical else t, 0, p.total_steps)
    return p.final_value + (p.initial_value - p.final_value) * (1 + tf.cos(math.pi * share)) / 2


class LinearRampupCosineSchedule(CosineSchedule):
  """The lower of a linear rise and a cosine that is counted from step 0."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_init', 0.0, 'The value at step 0, from which the warm-up starts.')
    p.Define(
      'warmup_steps',
      0,
      'The steps in which the warm-up would reach initial_value.',
      validator=checks.NON_NEGATIVE,
    )
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    p = self.params
    return tf.minimum(
      _Linear(t, (0, p.warmup_init), (p.warmup_steps, p.initial_value)), super()._At(t)
    )


class WarmupHoldDecay(BaseSchedule):
  """A linear rise to 1, a plateau, then a straight line down to the end of the run.

  The end is the run's own limit, be that in steps, epochs or tokens.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('warmup_steps', 0, 'The steps of warm-up.', validator=checks.NON_NEGATIVE)
    p.Define(
      'max_warmup_fraction',
      None,
      'Ends the warm-up after this fraction of the run, if that is sooner than warmup_steps.',
      validator=checks.ABOVE_ZERO_TO_ONE,
    )
    p.Define(
      'decay_fraction',
      0.6,
      'The fraction of the run that the decay takes.',
      validator=checks.FRACTION,
    )
    p.Define('final_value', 0.0, 'The value at the end of the run.', validator=checks.NON_NEGATIVE)
    p.Define(
      'total_steps',
      None,
      'The step at which the decay ends; None for the end of the run.',
      validator=checks.POSITIVE,
    )
    return p

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    p = self.params
    progress = step_context.Current().progress if p.total_steps is None else t / p.total_steps
    if progress is None:
      raise errors.BadValueError(f'Outside a training run, {self.path} needs total_steps.')
    progress, rise = tf.cast(progress, t.dtype), _Share(t + 1, 0, p.warmup_steps)
    if p.max_warmup_fraction:
      rise = tf.maximum(rise, _Share(progress, 0, p.max_warmup_fraction))
    return tf.minimum(rise, _Linear(progress, (1 - p.decay_fraction, 1), (1, p.final_value)))


class CombinedMinimumSchedule(BaseSchedule):
  """The lowest of several schedules."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('schedules', [LinearSchedule.Params()], 'The schedules of which the minimum is taken.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChildren('schedules', p.schedules)

  def Value(self, step: tf.Tensor | int | None = None) -> tf.Tensor:
    step = step_context.GetGlobalStep() if step is None else step
    return tf.reduce_min([_ValueAt(each, step) for each in self.schedules])


class PiecewiseSchedule(BaseSchedule):
  """One schedule after another, each counting steps from its own start."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('boundaries', None, 'The steps, in rising order, at which the next schedule starts.')
    p.Define('schedules', None, 'The schedule of each piece: one more than there are boundaries.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    _CheckPieces(self, 'schedules')
    self.CreateChildren('schedules', p.schedules)

  def _At(self, t: tf.Tensor) -> tf.Tensor | float:
    boundaries = self.params.boundaries
    pieces = zip(self.schedules, [0, *boundaries], strict=True)
    return _Piece(
      t, boundaries, [_ValueAt(each, tf.maximum(t - start, 0)) for each, start in pieces]
    )


def _ValueAt(part: BaseSchedule, step: tf.Tensor | int) -> tf.Tensor:
  """Sets the global step too, which is all that some users' schedules read."""
  with step_context.GlobalStepContext(step):
    return part.Value()
