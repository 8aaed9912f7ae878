"""Predicting with a converted model in CTranslate2. Nothing here needs TensorFlow."""

import collections
import json
import pathlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, Self, cast

from zoo.core import data, errors
from zoo.core.codec_task import answering, readout, stopping
from zoo.core.codec_task.readout import Prediction
from zoo.core.serving.limits import OutputLimit
from zoo.core.system import files, process

Options = Mapping[str, float | list[list[str]]]
_BATCH_ROWS = 32


class Search(NamedTuple):
  """How to search with a converted model.

  Attributes:
    translates: Whether it has an encoder. Otherwise it continues its input.
    adds_first: Whether CTranslate2 itself puts the first token before a source.
    ends: The ids that end an output.
    options: By the names that `translate_batch` has for them.
    seed: For sampling.
  """

  translates: bool
  adds_first: bool
  ends: list[int]
  options: Options
  seed: int | None = None


class Plan(NamedTuple):
  """All that `task.decode` asks for, in a form that JSON keeps."""

  search: Search
  limit: OutputLimit
  forces_eos: bool
  n_best: int
  stop: Sequence[str]

  @classmethod
  def FromJson(cls, text: str | bytes) -> Self:
    search, limit, *others = json.loads(text)
    return cls(Search(*search), OutputLimit(*limit), *others)


class _Writer(Protocol):
  def OutputText(self, ids: Sequence[int]) -> str: ...


class Found(NamedTuple):
  """One hypothesis, without its EOS."""

  ids: list[int]
  score: float


class Model:
  """A converted model that works in the ids of two tokenizers."""

  def __init__(
    self, path: pathlib.Path, reads: data.Tokenizer, writes: data.Tokenizer, search: Search
  ) -> None:
    library = errors.ImportExtra('ctranslate2', 'export')
    kind = library.Translator if search.translates else library.Generator
    self._model, self._search = kind(str(path), intra_threads=process.NumCores()), search
    if search.seed is not None:
      library.set_random_seed(search.seed)
    self._input_tokens = reads.pieces
    self._ids = {token: i for i, token in enumerate(writes.pieces)}

  def Run(self, inputs: Sequence[Sequence[int]], limits: Sequence[int]) -> list[list[Found]]:
    """The hypotheses for each input, best first, of at most its limit in tokens."""
    by_limit = collections.defaultdict(list)
    for row, limit in enumerate(limits):
      by_limit[limit].append(row)
    run = self._Translate if self._search.translates else self._Generate
    found: dict[int, list[Found]] = {}
    for limit, rows in by_limit.items():
      tokens = [[self._input_tokens[i] for i in inputs[row]] for row in rows]
      found |= zip(rows, run(tokens, limit), strict=True)
    return [found[row] for row in range(len(inputs))]

  def _Translate(self, sources: list[list[str]], limit: int) -> Iterator[list[Found]]:
    options, spare = self._Options(), len(self._ids)
    prefix = cast(list[list[str]], options.pop('target_prefix', []))
    start = 1 if self._search.adds_first else 0
    for result in self._model.translate_batch(
      [each[start:-1] for each in sources],  # The engine adds EOS too.
      target_prefix=prefix * len(sources) or None,
      max_input_length=0,
      max_decoding_length=limit,
      **options,
    ):
      ids = ([self._ids.get(token, spare) for token in each] for each in result.hypotheses)
      yield list(map(Found, ids, result.scores))

  def _Generate(self, prompts: list[list[str]], limit: int) -> Iterator[list[Found]]:
    options = self._Options()
    options['min_length'] = options.pop('min_decoding_length')
    for result in self._model.generate_batch(
      prompts, include_prompt_in_result=False, max_length=limit, **options
    ):
      yield list(map(Found, result.sequences_ids, result.scores))

  def _Options(self) -> dict[str, float | list[int] | list[list[str]]]:
    options = self._search.options
    return {
      **{name: value for name, value in options.items() if name != 'max_decoding_length'},
      'end_token': self._search.ends,
      'num_hypotheses': options['beam_size'],
      'max_batch_size': _BATCH_ROWS,
      'return_scores': True,
    }


class Engine:
  """The `Answerer` that runs in CTranslate2."""

  def __init__(self, path: pathlib.Path, codec: data.Codec, plan: Plan) -> None:
    self.codec, self._plan = codec, plan
    self._field, tokenizers = 'source' if plan.search.translates else 'ids', codec.TokenFields()
    reads, writes = tokenizers[self._field], tokenizers[codec.TARGET_FIELDS[0]]
    self._model = Model(path, reads, writes, plan.search)
    self._stops = stopping.StopStrings(plan.stop)
    self.readout = readout.TextReadout(self._Text, plan.n_best)
    self._identity = files.Digest(path.name, codec.Fingerprint(), json.dumps(plan))

  def Predict(self, records: Sequence[data.Record]) -> list[list[Prediction]]:
    encoded = answering.Encode(self.codec, records, data.Purpose.PREDICT)
    inputs = [each[0][self._field] for each in encoded if each]
    reserved = 1 if self._plan.forces_eos else 0
    limits = [self._plan.limit.For(len(ids)) - reserved for ids in inputs]
    found = iter(self._model.Run(inputs, limits))
    results = [
      [Prediction(self._Text(ids), score) for ids, score in next(found)] if each else []
      for each in encoded
    ]
    answering.RequireFinite(records, [each[0].score if each else None for each in results])
    return [each or [Prediction('')] for each in results]

  def Score(self, records: Sequence[data.Record]) -> list[float | None]:
    raise errors.NotSupportedError('The ctranslate2 engine only predicts. To score, leave it out.')

  def FormatLine(self, predictions: list[Prediction]) -> str:
    return self.readout.FormatLine(predictions)

  def Streaming(self, listener: Callable[[str], bool | None]) -> None:
    return None

  def Identity(self) -> str:
    return self._identity

  def _Text(self, ids: Sequence[int]) -> str:
    return self._stops.Cut(cast(_Writer, self.codec).OutputText(ids))
