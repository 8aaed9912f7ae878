"""Where a run stands: all that a checkpoint holds beside tensors. None of it depends on time."""

from collections.abc import Sequence
from typing import Any, Self

import attrs

from zoo.core import early_stop, hyperparams
from zoo.core.graph import step_context
from zoo.core.system.json_value import Json
from zoo.core.training.loss_scale import LossScale


@attrs.define
class RunState:
  """The state after `step` steps.

  Attributes:
    position: The input's own record of its place.
    unlogged: The metric sums since the last line of `metrics.jsonl`.
    evaluated_step: The last step at which Dev was scored.
    owes_evaluation: Whether scoring Dev at this step was cut short.
    averaged_steps: The last `average_last` steps at which a save was due, signals apart.
    examples_digest: Of the training examples.
    frozen_digest: Of the frozen weights, which checkpoints leave out.
    lanes: Into how many parts `split_across_cores` may cut a batch; None if that is off.
    replicas: Among how many replicas it was split; None before the first step.
  """

  step: int = 0
  tokens: int = 0
  epoch: float = 0.0
  position: Sequence[int] | None = None
  unlogged: dict[str, list[float]] = attrs.Factory(dict)
  skipped_steps: int = 0
  skipped_in_a_row: int = 0
  loss_scale: LossScale = attrs.Factory(LossScale)
  standing: early_stop.Standing = attrs.Factory(early_stop.Standing)
  evaluated_step: int = -1
  owes_evaluation: bool = False
  averaged_steps: list[int] = attrs.Factory(list)
  finished: bool = False
  examples_digest: str = ''
  frozen_digest: str = ''
  lanes: int | None = None
  replicas: int | None = None

  def ToJson(self) -> dict[str, Json]:
    return attrs.asdict(self)

  @classmethod
  def FromJson(cls, step: int, saved: dict[str, Any]) -> Self:
    nested: dict[str, Any] = {
      'loss_scale': LossScale(**saved.get('loss_scale', {})),
      'standing': early_stop.Standing(**saved.get('standing', {})),
    }
    known = {name: value for name, value in saved.items() if name in attrs.fields_dict(cls)}
    return attrs.evolve(cls(**known | nested), step=step)

  def CountedEpochs(self, train: hyperparams.Params) -> float:
    """The epochs that limits and intervals see: fewer than `epoch` if `min_steps` needs that."""
    if train.min_steps and train.max_epochs:
      return min(self.epoch, train.max_epochs * (self.step / train.min_steps))
    return self.epoch

  def Progress(self, train: hyperparams.Params) -> float:
    """The share of the nearest limit that is used up."""
    used = (
      (self.step, train.max_steps),
      (self.CountedEpochs(train), train.max_epochs),
      (self.tokens, train.max_tokens),
    )
    return max(
      (done / limit if limit else 1.0 for done, limit in used if limit is not None), default=0.0
    )

  def Clock(self, train: hyperparams.Params) -> step_context.Clock:
    return step_context.Clock(self.step, self.Progress(train))

  def IsDone(self, train: hyperparams.Params) -> bool:
    return self.Progress(train) >= 1 or self.StopsEarly(train)

  def StopsEarly(self, train: hyperparams.Params) -> bool:
    stopper = train.early_stop
    return bool(stopper.window) and stopper.Instantiate().ShouldStop(
      self.standing, self.evaluated_step
    )


def IsDue(
  train: hyperparams.Params, action: str, step: int, epoch_before: float, epoch: float
) -> bool:
  """Whether this step is a multiple of the action's interval, or crosses one in epochs."""
  steps, epochs = train.Get(f'{action}_interval_steps'), train.Get(f'{action}_interval_epochs')
  return bool(steps and step % steps == 0) or bool(
    epochs and epoch // epochs > epoch_before // epochs
  )
