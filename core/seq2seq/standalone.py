"""Translates the text that is given as an argument: python example.py 'A dog runs.'

For a model with several sources, tabs separate them. With no argument, it reads standard input.
"""

import numpy as np

from zoo.core.serving.standalone.model import InputError, Model
from zoo.core.serving.standalone.tokenizer import Tokenizer


class Translator:
  """The model holds the whole search, and gives its hypotheses with the best first."""

  def __init__(self, model: Model, source: Tokenizer, target: Tokenizer | None = None) -> None:
    self._model, self._settings = model, model.settings
    self._source, self._target = source, target or source

  def __call__(self, line: str) -> str:
    names = self._settings['inputs']
    texts = [self._Tidy(text) for text in (line.split('\t') if len(names) > 1 else [line])]
    if len(texts) != len(names):
      raise InputError(f'The model needs {len(names)} sources, with tabs between them.')
    if self._settings['prefix'] and texts[0]:
      texts[0] = f'{self._settings["prefix"]} {texts[0]}'
    found = self._model.Run(**{name: self._Ids(i, texts[i]) for i, name in enumerate(names)})
    return self._Tidy(self._target.Decode(found['ids'][0, : found['lengths'][0]].tolist()))

  def _Ids(self, i: int, text: str) -> np.ndarray:
    """Sources after the first are in the target's vocabulary."""
    ids = (self._target if i else self._source).Encode(text)
    ids = [*self._settings['first_ids'][i], *ids]
    limit = self._settings['max_tokens']
    if len(ids) >= limit and not self._settings['cut_sources']:
      raise InputError(f'The text has {len(ids) + 1:,} tokens, but the limit is {limit:,}.')
    return np.array([*ids[: limit - 1], self._settings['eos_ids'][i]], np.int32)

  def _Tidy(self, text: str) -> str:
    return text if self._settings['keep_white_space'] else ' '.join(text.split())
