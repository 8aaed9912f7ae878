"""Comparing an export, loaded again, with the live model."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from zoo.core import errors

_T = TypeVar('_T')
TOLERANCE = 1e-3
# Two near-equal tokens may swap when sums are taken in another order, so a few texts may differ.
_LEAST_AGREEMENT = 0.9


class Finding(NamedTuple):
  """What one comparison showed, whether the export may stand, and whether any output differs."""

  text: str
  passed: bool = True
  differs: bool = False


def Agreement(what: str, live: Sequence[_T], exported: Sequence[_T]) -> Finding:
  pairs = list(zip(live, exported, strict=True))
  differing = [pair for pair in pairs if pair[0] != pair[1]]
  same = len(pairs) - len(differing)
  text = f'{what}: {same:,} of {len(pairs):,} outputs are those of the live model.'
  if differing:
    text += ' The first that is not: {1!r:.100} in place of {0!r:.100}.'.format(*differing[0])
  return Finding(text, same >= _LEAST_AGREEMENT * len(pairs), bool(differing))


def Closeness(what: str, distances: Sequence[float]) -> Finding:
  worst = float(np.max(distances, initial=0))
  return Finding(
    f'{what} within {worst:.1e} of the live model.', worst <= TOLERANCE, worst > TOLERANCE
  )


def Distance(live: npt.ArrayLike, exported: npt.ArrayLike) -> float:
  """The greatest difference between two arrays; infinite if their shapes or texts differ."""
  a, b = np.asarray(live), np.asarray(exported)
  if a.shape != b.shape or a.dtype.kind in 'OS':
    return 0.0 if np.array_equal(a, b) else np.inf
  differs = a != b
  return float(np.abs(a[differs].astype(float) - b[differs].astype(float)).max(initial=0))


def Require(findings: Sequence[Finding]) -> None:
  if failed := [each.text for each in findings if not each.passed]:
    raise errors.NotSupportedError(
      '\n  '.join(['The export differs from the live model, so it was not written:', *failed])
    )
