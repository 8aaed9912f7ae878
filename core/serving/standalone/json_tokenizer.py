"""A `tokenizer.json` as a tokenizer."""

import pathlib

import tokenizers


class JsonTokenizer:
  """A tokenizer of the `tokenizers` library."""

  def __init__(self, file: pathlib.Path) -> None:
    loaded = tokenizers.Tokenizer.from_file(str(file))
    # From version 1 of the library on, a tokenizer must be compiled before it is used.
    self._backend = loaded.compile() if hasattr(loaded, 'compile') else loaded

  def Encode(self, text: str) -> list[int]:
    return list(self._backend.encode(text, add_special_tokens=False).ids)

  def Decode(self, ids: list[int]) -> str:
    return self._backend.decode(ids, skip_special_tokens=True)
