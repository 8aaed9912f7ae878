"""Golden values: results that were recorded once, so that any change shows in review."""

import difflib
import itertools
import json
import os
import pathlib
from typing import Any

import numpy as np

from zoo.core.nested_map import NestedMap

_UPDATE = 'ZOO_UPDATE_GOLDENS'


def CompareToGoldenText(path: str | os.PathLike[str], text: str) -> None:
  """Compares a text with a recorded one. With ZOO_UPDATE_GOLDENS=1, it records the text.

  Args:
    path: The file that holds the recorded text.
    text: The text as it is now.

  Raises:
    AssertionError: The texts differ, as the message shows, or there is no such file.
  """
  recorded = _Recorded(pathlib.Path(path), text)
  if recorded != text:
    diff = difflib.unified_diff(
      recorded.splitlines(), text.splitlines(), str(path), 'now', lineterm='', n=1
    )
    raise AssertionError(
      '\n'.join([*itertools.islice(diff, 60), f'If that is meant, run with {_UPDATE}=1.'])
    )


def CompareToGoldenValues(
  path: str | os.PathLike[str], values: Any, rtol: float = 1e-5, atol: float = 1e-6
) -> None:
  """Compares numbers with recorded ones. With ZOO_UPDATE_GOLDENS=1, it records them.

  Args:
    path: The JSON file that holds the recorded numbers.
    values: A tensor or an array, or a list, a tuple or a `NestedMap` of them.
    rtol: The relative tolerance.
    atol: The absolute tolerance.

  Raises:
    AssertionError: A name, a shape or a value differs, or there is no such file.
  """
  leaves = NestedMap(golden=list(values) if isinstance(values, tuple) else values)
  now = {key: np.asarray(x).tolist() for key, x in leaves.FlattenItems()}
  recorded = json.loads(_Recorded(pathlib.Path(path), json.dumps(now) + '\n'))
  if {key: np.shape(x) for key, x in now.items()} != {
    key: np.shape(x) for key, x in recorded.items()
  }:
    raise AssertionError(
      f'{path} holds other names or shapes. If that is meant, run with {_UPDATE}=1.'
    )
  for key, value in now.items():
    np.testing.assert_allclose(value, recorded[key], rtol, atol, err_msg=f'{key} in {path}')


def CompareToGoldenSingleFloat(
  testobj: Any, v1: float, v2: float, *args: Any, **kwargs: Any
) -> None:
  """Calls `testobj.assertAllClose` on the recorded `v1` and the computed `v2`, as in Lingvo."""
  testobj.assertAllClose(v1, v2, *args, **kwargs)


def _Recorded(path: pathlib.Path, now: str) -> str:
  if os.environ.get(_UPDATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(now, encoding='utf-8')
  if not path.exists():
    raise AssertionError(f'There is no {path}. Run with {_UPDATE}=1 to record it.')
  return path.read_text(encoding='utf-8')
