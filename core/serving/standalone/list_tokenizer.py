"""A plain list of tokens as a tokenizer."""

import json
import pathlib


class ListTokenizer:
  """Characters or, if `joiner` is not None, words. A word that ends in it joins the next one."""

  def __init__(
    self, file: pathlib.Path, unknown: int, silent: list[int], joiner: str | None
  ) -> None:
    self._tokens = json.loads(file.read_bytes())
    self._ids = {token: i for i, token in enumerate(self._tokens) if i not in silent}
    self._unknown, self._silent, self._joiner = unknown, silent, joiner

  def Encode(self, text: str) -> list[int]:
    tokens = list(text) if self._joiner is None else text.split()
    return [self._ids.get(token, self._unknown) for token in tokens]

  def Decode(self, ids: list[int]) -> str:
    tokens = [self._tokens[i] for i in ids if i < len(self._tokens) and i not in self._silent]
    if self._joiner is None:
      return ''.join(tokens)
    text = ' '.join(tokens)
    return text.replace(f'{self._joiner} ', '').removesuffix(self._joiner) if self._joiner else text
