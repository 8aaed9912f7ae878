"""Predicting from Python."""

import functools
import importlib
import os
import pathlib
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast, overload

import numpy as np

from zoo import _built_in, _converted, _options
from zoo.core import data, errors
from zoo.core.codec_task import Prediction
from zoo.core.codec_task.answering import Answerer
from zoo.core.codec_task.streaming import Streamer
from zoo.core.config import overrides as overrides_lib
from zoo.core.data import given
from zoo.core.data.messages import Chat, IsChat

if TYPE_CHECKING:
  from zoo.core.codec_task import CodecTask
  from zoo.core.codec_task.engine import Engine

Input = str | Sequence[str] | Chat
# So many combinations of options keep their traced graphs.
_VARIANTS = 8
_Changes = tuple[overrides_lib.Override, ...]


class Predictor:
  """Runs a trained model of any family on raw inputs. One predictor may serve several threads.

  An input is a string or, for a model that takes several texts, a tuple of them. A chat model also
  takes a list of messages, each a dict with a `role` and a `content`.

  The `options` of a call, such as `temperature`, apply to it alone, on top of the predictor's own.
  Each new combination of them is traced once, but a new `seed` is not.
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
      overrides: Changes to the params: a text such as `a.b:1;c:2`, or a dict of keys and values.
      engine: `tensorflow`, or `ctranslate2`, which converts a model that generates text, once, and
        runs it in CTranslate2.
      quantization: `float32`, or `int8` for the weights of the CTranslate2 engine.
      **options: The trainer's decoding flags: `beam_size` and `length_penalty` for beam search;
        `temperature`, `top_k`, `top_p` and `seed` for sampling; and `max_new_tokens`, `n_best`,
        `stop`, `reverse`, `weights`, `timestamps`, `language` and `translate`.

    Raises:
      errors.UserError: The model cannot be found or loaded, an option is unknown, or the options
        mix beam search with sampling.
    """
    changes = [*overrides_lib.Parse(overrides), *_options.DecodingOverrides(options)]
    name = os.fspath(source)
    self._load = functools.cache(lambda: importlib.import_module('zoo._api').Load(name, changes))
    self._engine: Answerer
    self._in_tensorflow = engine == 'tensorflow'
    self._variant = functools.lru_cache(_VARIANTS)(self._NewEngine)
    self._streamer = functools.lru_cache(_VARIANTS)(lambda x: Streamer(self._NewEngine(x)))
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
  def __call__(self, inputs: str | Chat, **options: _options.Option) -> str: ...  # type: ignore[overload-overlap]
  @overload
  def __call__(self, inputs: Iterable[Input], **options: _options.Option) -> list[str]: ...
  def __call__(
    self, inputs: str | Chat | Iterable[Input], **options: _options.Option
  ) -> str | list[str]:
    """Returns the best output for each input, as text.

    Args:
      inputs: A list of inputs, or one string or one chat.
      **options: Decoding options for this call alone.

    Returns:
      A list with a string for each input, or one string if one string or one chat was given.
    """
    is_one = isinstance(inputs, str) or (self._engine.codec._is_chat and IsChat(inputs))
    records = given.Records([inputs] if is_one else inputs, self._engine.codec)  # type: ignore[arg-type, list-item]
    texts = [predictions[0].text for predictions in self._Predict(records, options)]
    return texts[0] if is_one else texts

  def Predict(self, inputs: Iterable[Input], **options: _options.Option) -> list[list[Prediction]]:
    """Returns every prediction for each input, with its score.

    Args:
      inputs: A list of inputs.
      **options: Decoding options for this call alone, such as `n_best`.

    Returns:
      For each input, a list of `codec_task.Prediction`, best first.
    """
    return list(map(list, self._Predict(given.Records(inputs, self._engine.codec), options)))

  def Stream(self, prompt: Input, **options: _options.Option) -> Generator[str, None, None]:
    """Yields the best output for one input in pieces, as it is made.

    Closing the generator ends the search. Beam search, and a model that is not a language model,
    yield the whole output at once.

    Args:
      prompt: One input.
      **options: Decoding options for this call alone.

    Yields:
      Strings that join to the whole output.

    Raises:
      errors.NotSupportedError: The engine is not `tensorflow`.
    """
    records = given.Records([prompt], self._engine.codec)
    changes, seed = _Split(options)
    streamer = self._streamer(changes)
    engine = cast('Engine', streamer.engine)
    return streamer.Pieces(lambda: engine.Predict(records, seed)[0][0].text)

  def Array(self, inputs: Iterable[Input]) -> np.ndarray:
    """Returns the outputs for N inputs as a float32 array, with NaN for a blank input.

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

  def Score(self, examples: Iterable[Sequence[str] | Chat]) -> list[float | None]:
    """Scores given outputs, without a search.

    Args:
      examples: Each is a tuple of texts whose last is the output to score, or a chat.

    Returns:
      For each example, the log-probability of its last text, or of all the assistant's messages.
    """
    return self._engine.Score(given.Records(examples, self._engine.codec))

  def _Predict(
    self, records: Sequence[data.Record], options: Mapping[str, _options.Option]
  ) -> list[list[Prediction]]:
    changes, seed = _Split(options)
    if not changes:
      return self._engine.Predict(records)
    return self._variant(changes).Predict(records, seed)

  def _NewEngine(self, changes: _Changes) -> 'Engine':
    if not self._in_tensorflow:
      raise errors.NotSupportedError(
        "Streams, and options for one call, need engine='tensorflow'. Give options to Predictor()."
      )
    return cast('Engine', self._engine).With(changes)


def _Split(options: Mapping[str, _options.Option]) -> tuple[_Changes, int | None]:
  """The overrides that a call's options stand for, and apart from them its seed."""
  if options.get('weights') is not None:
    raise errors.BadValueError('weights cannot change for one call. Give it to Predictor().')
  seed = options.get('seed')
  if seed is None:
    return tuple(_options.DecodingOverrides(options)), None
  if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
    raise errors.BadValueError(f'seed must be a whole number, 0 or more, not {seed!r}.')
  return tuple(_options.DecodingOverrides({**options, 'seed': 0})), int(seed)
