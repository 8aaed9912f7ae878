"""Predicting from Python."""

import functools
import importlib
import os
import pathlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, overload

import numpy as np

from zoo import _built_in, _converted, _options
from zoo.core import errors
from zoo.core.codec_task import Prediction
from zoo.core.codec_task.answering import Answerer
from zoo.core.config import overrides as overrides_lib
from zoo.core.data import given

if TYPE_CHECKING:
  from zoo.core.codec_task import CodecTask

Input = str | Sequence[str]


class Predictor:
  """Text in, results out, for any family. One predictor may serve several threads.

  An input is a string or, for a model that takes several texts, a tuple of them.
  """

  def __init__(
    self,
    source: str | os.PathLike[str],
    *,
    overrides: overrides_lib.Overrides = None,
    engine: str = 'tensorflow',
    quantization: str = 'float32',
    **options: _options.Option,
  ) -> None:
    """Loads a model.

    Args:
      source: A logdir, the registry key of a pretrained model, a hub name or a model's folder.
      overrides: `a.b:1;c:2`, or a dict of keys and values.
      engine: `ctranslate2` converts a model that generates text, once, and runs it there.
      quantization: `int8` for that engine's weights.
      **options: The trainer's short forms, such as `beam_size`, `temperature` or `weights`.
    """
    changes = [*overrides_lib.Parse(overrides), *_options.DecodingOverrides(options)]
    name = os.fspath(source)
    self._load = functools.cache(lambda: importlib.import_module('zoo._api').Load(name, changes))
    self._engine: Answerer
    if engine == 'ctranslate2':
      is_key = name in _built_in.Docstrings() and not os.path.exists(name)
      logdir = pathlib.Path('runs', name) if is_key else pathlib.Path(name).expanduser()
      is_ours = not _built_in.IsUsersKey(name)
      wanted = _converted.Wanted(name, logdir, changes, quantization)
      self._engine = _converted.Open(wanted, self._load, is_ours)
      self._load.cache_clear()
    elif engine != 'tensorflow':
      raise errors.BadValueError(f'engine is tensorflow or ctranslate2, not {engine!r}.')
    elif quantization != 'float32':
      raise errors.BadValueError("quantization needs engine='ctranslate2'.")
    else:
      self._engine = importlib.import_module('zoo.core.codec_task.engine').Engine(self._load())

  @property
  def task(self) -> 'CodecTask':
    """The model in TensorFlow. With another engine, it is loaded when it is first asked for."""
    return self._load()

  @overload
  def __call__(self, inputs: str) -> str: ...  # type: ignore[overload-overlap]
  @overload
  def __call__(self, inputs: Iterable[Input]) -> list[str]: ...
  def __call__(self, inputs: str | Iterable[Input]) -> str | list[str]:
    """The best output for each input, as text; or, given one string, for that one."""
    if isinstance(inputs, str):
      return self([inputs])[0]
    return [
      predictions[0].text
      for predictions in self._engine.Predict(given.Records(inputs, self._engine.codec))
    ]

  def Predict(self, inputs: Iterable[Input]) -> list[list[Prediction]]:
    """For each input, its predictions with their scores, best first."""
    return list(map(list, self._engine.Predict(given.Records(inputs, self._engine.codec))))

  def Array(self, inputs: Iterable[Input]) -> np.ndarray:
    """The answers as float32 numbers, with NaN for an input that is blank.

    Returns:
      An embedder's [N, D] vectors, a regressor's [N] values, or a classifier's [N, C]
      probabilities in the order of `task.label_names`.
    """
    engine, records = self._engine, given.Records(inputs, self._engine.codec)
    filled = [i for i, record in enumerate(records) if not record.is_blank]
    asked = [records[i] for i in filled] or engine.codec.SampleInputs()[:1]  # That gives the shape.
    rows = np.stack([engine.readout._Numbers(each) for each in engine.Predict(asked)])
    array = np.full([len(records), *rows.shape[1:]], np.nan, np.float32)
    array[filled] = rows[: len(filled)]
    return array

  def Score(self, examples: Iterable[Sequence[str]]) -> list[float | None]:
    """The log-probability of the last text of each example, given the others."""
    return self._engine.Score(given.Records(examples, self._engine.codec))
