"""Checking a layer: every property, in eval mode and then in training mode."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import attrs

from zoo.core import errors, hyperparams
from zoo.core.testing import properties
from zoo.core.testing.subject import Inapplicable, Subject

_TRAINING = 'training'


@attrs.frozen
class LayerReport:
  """The properties that a layer passed, and why each of the others was skipped."""

  passed: list[str]
  skipped: dict[str, str]

  def __str__(self) -> str:
    skipped = ''.join(f'\n  Skipped {name}: {reason}.' for name, reason in self.skipped.items())
    return f'Passed {", ".join(self.passed)}.{skipped}'


class LayerCheckError(AssertionError):
  """The failures of `CheckLayer`.

  Attributes:
    failures: By the name of each property that the layer lacks, what was seen.
  """

  def __init__(self, layer: str, failures: dict[str, str]) -> None:
    """Takes the name of the layer's class, and its failures."""
    lines = [f'  {name}: {cause}' for name, cause in failures.items()]
    super().__init__(
      '\n'.join(
        [
          f'{layer} fails {len(failures)} of the checks:',
          *lines,
          f'If that is by design, pass exempt={list(failures)}.',
        ]
      )
    )
    self.failures = failures


def CheckLayer(
  params: hyperparams.Params,
  *inputs: Any,
  exempt: Collection[str] = (),
  method: str = 'FProp',
  causal: bool | None = None,
  time_major: bool | None = None,
) -> LayerReport:
  """Checks every property that a layer must have, in eval mode and in training mode.

  Args:
    params: The layer's params.
    *inputs: Its arguments after `theta`. Use at least two rows, and some padding if it takes any.
    exempt: The names of properties that it lacks by design; `training` for training mode.
    method: What to call in place of `FProp`.
    causal: Whether it must ignore the future. By default that is told from params such as
      `is_masked`, or else from its having `ExtendStep`.
    time_major: Whether its sequences are [T, B, ...]. By default its `TIME_MAJOR` says.

  Returns:
    What passed, and what was skipped and why. That is printed too.

  Raises:
    LayerCheckError: The layer lacks some properties. The error lists all of them.
  """
  known = [*properties.PROPERTIES, _TRAINING]
  if unknown := set(exempt) - set(known):
    name = min(unknown)
    raise ValueError(f'{name} is not a property. {errors.Suggest(name, known)}')
  subject, results = Subject(params, inputs, method, causal, time_major), _Results(exempt)
  for name, check in properties.PROPERTIES.items():
    results.Try(name, functools.partial(check, subject))
  results.Try(_TRAINING, lambda: _CheckTraining(subject.InTrainingMode(), results))
  if results.failures:
    raise LayerCheckError(params.cls.__name__, results.failures) from results.first_crash
  report = results.Report()
  print(f'{params.cls.__name__}: {report}')
  return report


class _Results:
  """How each check went."""

  def __init__(self, exempt: Collection[str]) -> None:
    self._exempt = exempt
    self._passed: list[str] = []
    self._skipped: dict[str, str] = {}
    self.failures: dict[str, str] = {}
    self.first_crash: Exception | None = None

  def Try(self, name: str, check: Callable[[], None], in_training: bool = False) -> None:
    if name in self.failures:
      return
    start = 'in training mode, ' if in_training else ''
    try:
      if name in self._exempt:
        raise Inapplicable('it is exempt')
      check()
      self._passed.append(name)
      self._skipped.pop(name, None)
    except Inapplicable as reason:
      if self._skipped.get(name) != str(reason):
        self._skipped[f'{name} in training mode' if in_training else name] = str(reason)
    except AssertionError as error:
      self.failures[name] = f'{start}{error}'
    except Exception as error:
      self.failures[name] = f'{start}{type(error).__name__}: {error!s:.300}'
      self.first_crash = self.first_crash or error

  def Report(self) -> LayerReport:
    return LayerReport(list(dict.fromkeys(self._passed)), self._skipped)


def _CheckTraining(subject: Subject, results: _Results) -> None:
  for name in properties.IN_TRAINING:
    results.Try(name, functools.partial(properties.PROPERTIES[name], subject), in_training=True)
