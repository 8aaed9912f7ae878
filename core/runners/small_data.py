"""What lets one recipe suit a few dozen examples as well as a large corpus."""

import attrs

from zoo.core import base_model_params, hyperparams
from zoo.core.runners import recipe_constants

_RANDOM_BATCHES_BELOW = 4096


@attrs.frozen(kw_only=True)
class Settings:
  """None of them but `has_classes` changes a long run on a large set.

  Attributes:
    min_steps: The shortest run.
    warmup_fraction: The most of a run that its warm-up may take.
    has_classes: Whether the held-out part is stratified.
  """

  min_steps: int
  warmup_fraction: float
  has_classes: bool = False

  def ForTask(
    self, p: hyperparams.Params, recipe: base_model_params.SingleTaskModelParams, limit: str
  ) -> hyperparams.Params:
    """A user's own `WARMUP_STEPS`, or constant named `limit`, is left to hold exactly."""
    if p.train.max_epochs and not recipe_constants.IsUsersChoice(recipe, limit):
      p.train.min_steps = self.min_steps
    if not recipe_constants.IsUsersChoice(recipe, 'WARMUP_STEPS'):
      p.train.lr_schedule.max_warmup_fraction = self.warmup_fraction
    return p

  def ForInput(self, p: hyperparams.Params) -> hyperparams.Params:
    return p.Set(random_batches_below=_RANDOM_BATCHES_BELOW, holdout_by_class=self.has_classes)
