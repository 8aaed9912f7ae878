"""Answers for the text that is given as an argument: python example.py 'A fine film.'

For a pair of texts, a tab separates them. With no argument, it reads standard input.
"""

import sys

import numpy as np

from zoo.core.serving.standalone.answers import FormatAnswer
from zoo.core.serving.standalone.model import InputError, Model
from zoo.core.serving.standalone.tokenizer import Tokenizer


class TextAnswerer:
  """Puts the special tokens around one or two texts, as a template of `settings.json` says.

  A template lists an id and a segment for each place. The id -1 stands for the first text, and -2
  for the second.
  """

  def __init__(self, model: Model, tokenizer: Tokenizer) -> None:
    self._model, self._settings, self._tokenizer = model, model.settings, tokenizer

  def __call__(self, line: str) -> str:
    templates = self._settings['templates']
    texts = line.split('\t') if '2' in templates else [line]
    if (template := templates.get(str(len(texts)))) is None:
      raise InputError(f'The model needs {" or ".join(templates)} texts, with a tab between them.')
    rows = self._Fitted(texts, self._settings['max_length'] - len(template) + len(texts))
    places = [(x, segment) for i, segment in template for x in (rows[~i] if i < 0 else [i])]
    ids, segment_ids = np.array(list(zip(*places, strict=True)), np.int32)
    return FormatAnswer(self._model, self._model.Run(ids=ids, segment_ids=segment_ids))

  def _Fitted(self, texts: list[str], room: int) -> list[list[int]]:
    """The ids of each text. While they are too many, the longer text loses its last."""
    prompt, strip = self._settings['prompt'], self._settings['strip']
    first, *others = (self._tokenizer.Encode(prompt + (x.strip() if strip else x)) for x in texts)
    if len(first) + sum(map(len, others)) > room:
      print(f'Warning: an input was cut to {room:,} tokens.', file=sys.stderr)
    first = first[: max(room - sum(map(len, others)), (room + 1) // 2)]
    return [first, *(other[: room - len(first)] for other in others)]
