"""Multi-task models, and the ways in which their tasks share layers."""

from collections.abc import Sequence
from typing import ClassVar, Self

from zoo.core import errors, hyperparams
from zoo.core.multitask.batches import MultiTaskInput
from zoo.core.multitask.model import MultiTaskModel

__all__ = [
  'MultiTaskInput',
  'MultiTaskModel',
  'RegExSharedVariableModel',
  'SharedEncoderDecoderModel',
  'SharedEncoderModel',
]


class RegExSharedVariableModel(MultiTaskModel):
  """Lingvo's name for a `MultiTaskModel` that has `variable_renaming_rules`."""


class SharedEncoderModel(MultiTaskModel):
  """Every task uses the `encoder` of one of them."""

  _PARTS: ClassVar[tuple[str, ...]] = ('encoder',)

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    for part in cls._PARTS:
      p.Define(f'{part}_to_share', None, f'The name of the task whose {part} every task uses.')
    return p

  def ParamsOf(self, task_name: str) -> hyperparams.Params:
    """Returns a copy of one task's params. If it lacks a shared part, it gets its owner's."""
    own = super().ParamsOf(task_name)
    for part in self._PARTS:
      if own.Get(part) is None:
        own.Set(**{part: self._Owner(part).Get(part).Copy()})
    return own

  def _RenamingRules(self) -> Sequence[tuple[str, str]]:
    rules = list(super()._RenamingRules())
    for part in self._PARTS:
      scope = self._Owner(part).Get(part).name or part
      for name in self.task_names:
        own = self.ParamsOf(name).Get(part).name or part
        rules.append((f'{name}/{own}/(.*)', f'{self.params.Get(f"{part}_to_share")}/{scope}/%s'))
    return rules

  def _Owner(self, part: str) -> hyperparams.Params:
    name = self.params.Get(f'{part}_to_share')
    self._RequireTasks([name], f'{part}_to_share')
    owner = self.params.task_params.Get(name)
    if owner.Get(part) is None:
      raise errors.BadValueError(f'The task {name} has no {part} to share.')
    return owner


class SharedEncoderDecoderModel(SharedEncoderModel):
  """Every task uses the `encoder` of one of them, and the `decoder` of one."""

  _PARTS = ('encoder', 'decoder')
