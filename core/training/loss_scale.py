"""Dynamic loss scaling, which keeps float16 gradients from rounding to zero."""

import attrs

# The scale multiplies a summed loss, whose gradients are larger than a mean's, so it starts low.
_START, _LOWEST, _HIGHEST = 2.0**7, 2.0**-14, 2.0**24
_STEPS_BEFORE_DOUBLING = 1000


@attrs.define
class LossScale:
  """Halves at each overflow and doubles after a long run without one."""

  value: float = _START
  good_steps: int = 0

  def Update(self, finite: bool) -> bool:
    """Returns whether a lower scale may yet cure a step that was not finite."""
    self.good_steps = self.good_steps + 1 if finite else 0
    if self.good_steps == _STEPS_BEFORE_DOUBLING:
      self.value, self.good_steps = min(2 * self.value, _HIGHEST), 0
    curable = not finite and self.value > _LOWEST
    if curable:
      self.value /= 2
    return curable
