"""Rules: how another program's tensors become our variables, and back."""

import collections
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import attrs
import einops
import numpy as np

_AXIS = re.compile(r'\([^)]*\)|\w+')


def _Names(names: str | Iterable[str]) -> tuple[str, ...]:
  return (names,) if isinstance(names, str) else tuple(names)


@attrs.frozen
class Rule:
  """How one variable is filled from a checkpoint's tensors.

  Attributes:
    target: The variable's path in the task's `theta`.
    sources: One tensor's name, or several, which are stacked on a new first axis.
    pattern: An einops rearrangement, such as `(n h) d -> d n h`; empty for none. The sizes of the
      axes on the right are read from the variable.
    part: If the pattern gives one axis more than the variable has, its index on that first axis.
    sizes: The sizes of axes that the variable has merged, which `Backward` needs.
  """

  target: str
  sources: tuple[str, ...] = attrs.field(converter=_Names)
  pattern: str = ''
  part: int | None = None
  sizes: Mapping[str, int] = attrs.field(factory=dict, hash=False)

  def Forward(self, tensors: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Returns the value of the variable, which has this `shape`, from the tensors of `sources`."""
    value = tensors[0] if len(tensors) == 1 else np.stack(tensors)
    if self.pattern:
      value = einops.rearrange(value, self.pattern, **self._Sizes(shape))
    return value if self.part is None else value[self.part]

  def Backward(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Returns the tensors of `sources`, from the one variable or from all those of its parts."""
    value = parts[0] if self.part is None else np.stack(parts)
    if self.pattern:
      left, right = self.pattern.split('->')
      value = einops.rearrange(value, f'{right} -> {left}', **self._Sizes(parts[0].shape))
    return [value] if len(self.sources) == 1 else list(value)

  def _Sizes(self, shape: tuple[int, ...]) -> dict[str, int]:
    left, right = (_AXIS.findall(side) for side in self.pattern.split('->'))
    sizes = dict(self.sizes) | {
      axis: size
      for axis, size in zip(right[::-1], shape[::-1], strict=False)
      if axis.isidentifier()
    }
    return sizes | ({left[0]: len(self.sources)} if len(self.sources) > 1 else {})


def Backwards(
  rules: Iterable[Rule], value_of: Callable[[str], np.ndarray]
) -> dict[str, np.ndarray]:
  """The other program's tensors, given the value at each theta path."""
  groups = collections.defaultdict(list)
  for rule in rules:
    groups[rule.sources].append(rule)
  tensors: dict[str, np.ndarray] = {}
  for sources, group in groups.items():
    parts = [value_of(rule.target) for rule in sorted(group, key=lambda rule: rule.part or 0)]
    tensors |= zip(sources, map(np.ascontiguousarray, group[0].Backward(parts)), strict=True)
  return tensors
